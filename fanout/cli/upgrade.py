from typing import Any

import click

from fanout.cli.options import connect, with_settings
from fanout.control.reports import Upgraded
from fanout.control.requests import LONGEST_UPGRADE, Upgrade
from fanout.text import printable


@click.command
@click.option(
    "--workers", type=click.IntRange(1, 256), metavar="N", help="Also change the number of workers."
)
@with_settings("control")
def upgrade(workers: int | None, **flags: Any) -> None:
    """Run the code that is now installed, under connected clients."""
    with connect(flags) as control:
        print(printable(str(control.ask(Upgrade(workers), Upgraded, LONGEST_UPGRADE))))
