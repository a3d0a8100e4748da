"""The commands that look into a running server."""

import sys
import time
from typing import Any

import click

from fanout.cli.options import connect, with_settings
from fanout.control import reports, requests
from fanout.errors import UserError
from fanout.text import printable

ABOUT_ID = "ID is an actor's id from `fanout top`, or a stream's name."
SECONDS = click.FloatRange(0, 10**9)
as_json = click.option("--json", is_flag=True, help="Print one JSON object.")


@click.command
@with_settings("control")
def console(**flags: Any) -> None:
    """Watch the running server, and find its bottleneck."""
    connect(flags).close()
    if not sys.stdout.isatty():
        raise UserError("the console needs a terminal: use `ssh -t`, or `fanout top` in scripts")
    from console.app import run

    sys.exit(run(lambda: connect(flags)))


@click.command
@click.option("--sort", type=click.Choice(reports.SORT_FIELDS), default="cpu", help="Default: cpu.")
@click.option("--filter", default="", help="Words in the id, kind, name or address.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=20,
    metavar="N",
    help="How many actors. 0 is all. Default: 20.",
)
@click.option("--ago", type=SECONDS, default=0, metavar="SECONDS", help="Rewind, by up to 600.")
@as_json
@with_settings("control")
def top(sort: reports.Sort, filter: str, limit: int, ago: float, json: bool, **flags: Any) -> None:
    """Rank the actors of all processes, once."""
    from console import scripts

    limit = limit or sys.maxsize
    with connect(flags) as control:
        if not ago:
            now = control.ask(requests.Top(sort, filter, limit), reports.Moment)
        else:
            then = time.time() - ago
            moments = control.ask(requests.History(then - 1), list[reports.Moment])
            if not moments or moments[0].time > then + 1:
                raise UserError(f"the server's history does not reach {ago:g} s back")
            now = moments[0]
            now.actors = reports.ranked([r for r in now.actors if r.matches(filter)], sort)[:limit]
    if json:
        scripts.print_json(now)
    else:
        scripts.print_top(now, sort)


@click.command
@as_json
@with_settings("control")
def streams(json: bool, **flags: Any) -> None:
    """List the streams."""
    from console import scripts

    with connect(flags) as control:
        rows = control.ask(requests.Streams(), list[reports.StreamRow])
    if json:
        scripts.print_json({"streams": rows})
    else:
        scripts.print_streams(rows)


@click.command(epilog=ABOUT_ID)
@click.argument("id")
@as_json
@with_settings("control")
def inspect(id: str, json: bool, **flags: Any) -> None:
    """Show one actor's stack, mailbox and state."""
    from console import details, scripts

    with connect(flags) as control:
        found = control.ask(requests.Inspect(id), reports.Details)
    if json:
        scripts.print_json(found)
    else:
        scripts.print_lines(details.actor_lines(found))


@click.command(epilog=ABOUT_ID)
@click.argument("id")
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, requests.LONGEST_PROFILE),
    default=2,
    metavar="SECONDS",
    help="How long to sample. Default: 2.",
)
@click.option("--folded", is_flag=True, help="Print folded stacks, for flame graphs.")
@as_json
@with_settings("control")
def profile(id: str, seconds: float, folded: bool, json: bool, **flags: Any) -> None:
    """Find the lines in which one actor spends its time."""
    from console import details, scripts

    with connect(flags) as control:
        found = control.ask(requests.Sample(id, seconds), reports.Profile, seconds)
    if json:
        scripts.print_json(found)
    elif folded:
        sys.stdout.writelines(f"{line}\n" for line in details.folded_stacks(found))
    else:
        scripts.print_lines(details.profile_lines(found))


@click.command(epilog=ABOUT_ID)
@click.argument("id")
@click.option(
    "--block",
    type=SECONDS,
    default=0,
    metavar="SECONDS",
    help="Also refuse the viewer's address, or publishers of the stream, for this long.",
)
@with_settings("control")
def kick(id: str, block: float, **flags: Any) -> None:
    """Close a client, or stop a stream with all its viewers."""
    with connect(flags) as control:
        print(printable(control.ask(requests.Kick(id, block), str)))
