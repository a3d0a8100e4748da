"""`make bench` and `make bench-NAME`."""

import resource
import sys
from collections.abc import Callable
from pathlib import Path

import click

from fanout.errors import UserError
from loadgen.bench import (
    commands,
    compare,
    delivery,
    figures,
    frozen,
    glass,
    loads,
    recording,
    rejoin,
    upgrade,
)

PAGE = click.option("--page", type=Path, help="Where a full run writes its figures.")
SCENARIOS: dict[str, Callable[[float], str]] = {
    "rejoin": rejoin.measure,
    "frozen": frozen.measure,
    "formats": delivery.compare_formats,
    "hls": delivery.compare_hls,
    "player": glass.measure,
    "recording": recording.measure,
    "upgrade": upgrade.measure,
    "loads": loads.compare_loads,
    "commands": commands.measure,
}


@click.group()
def bench() -> None:
    """Measure servers on loopback."""
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)


@bench.command(epilog="ONLY is names of loads and servers.")
@click.argument("only", nargs=-1)
@PAGE
def servers(only: tuple[str, ...], page: Path | None) -> None:
    """Put each installed server under each load."""
    results = compare.measure_all(set(only))
    if page is not None and not only:
        page.with_suffix(".svg").write_text(figures.chart(results))
        tables = [figures.table(name, rows) for name, rows in results.items()]
        figures.rewrite(page, "bench", "\n".join(tables))


@bench.command()
@click.argument("name", type=click.Choice(list(SCENARIOS)))
@click.option("--scale", type=click.FloatRange(0.01, 1), default=1.0, help="For a brief try.")
@PAGE
def scenario(name: str, scale: float, page: Path | None) -> None:
    """Measure one promise. A run that is scaled down only prints."""
    print(text := SCENARIOS[name](scale))
    if page is not None and scale == 1:
        figures.rewrite(page, f"bench-{name}", text)


if __name__ == "__main__":
    try:
        bench()
    except UserError as error:
        sys.exit(f"bench: {error}")
