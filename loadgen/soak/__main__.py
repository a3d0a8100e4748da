"""`make soak`."""

import sys
from pathlib import Path

import click

from fanout.control.client import Control
from fanout.errors import UserError
from loadgen.launch import running
from loadgen.plan import make_clip
from loadgen.soak.checks import judge
from loadgen.soak.script import Script, Soak
from loadgen.soak.subject import SERVER, Subject
from loadgen.target import PROTOCOLS

KBIT = 500
MOST_SHOWN = 12


@click.command(context_settings={"show_default": True})
@click.option("--minutes", type=click.FloatRange(0.2, 10_000), default=30)
@click.option("--viewers", type=click.IntRange(100), default=2000)
@click.option("--kill-every", type=click.FloatRange(12), default=60, help="In seconds.")
@click.option(
    "--settled-at", type=click.FloatRange(12), default=300, help="Memory's baseline, in s."
)
@click.option("--protocol", "protocols", type=click.Choice(PROTOCOLS), multiple=True)
@click.option("--log", type=Path, help="Where to keep the server's log.")
def soak(
    minutes: float,
    viewers: int,
    kill_every: float,
    settled_at: float,
    protocols: tuple[str, ...],
    log: Path | None,
) -> None:
    """Run a server through churn, reconnects, reloads and kills, and check what it delivered."""
    rounds = max(1, round(minutes * 60 / kill_every))
    try:
        clip = make_clip(KBIT)
        script = Script(viewers, rounds, minutes * 60 / rounds, list(protocols or PROTOCOLS), clip)
        with running(SERVER) as server, Control(str(server.folder / "control")) as control:
            subject = Subject(server, control)
            record = Soak(subject, script, lambda text: print(text, flush=True)).execute()
    except UserError as error:
        sys.exit(f"soak: {error}")
    if log is not None:
        log.write_text(record.log)
    checks = judge(record, settled_at * 1000, script.round_seconds * 1000)
    for name, summary, faults in checks:
        print(f"{'FAILED' if faults else 'ok':<7}{name:<13}{summary}")
        for fault in faults[:MOST_SHOWN]:
            print(f"{'':<9}{fault}")
        if len(faults) > MOST_SHOWN:
            print(f"{'':<9}and {len(faults) - MOST_SHOWN:,} more")
    sys.exit(any(check.faults for check in checks))


if __name__ == "__main__":
    soak()
