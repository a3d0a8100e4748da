from typing import Any

import click

from fanout.cli.options import connect, with_settings
from fanout.control.reports import Reloaded
from fanout.control.requests import LONGEST_RELOAD, Reload, Rollback
from fanout.text import printable


@click.command
@with_settings("control")
def reload(**flags: Any) -> None:
    """Reload the handlers and the config, all or nothing."""
    _ask(Reload(), flags)


@click.command
@with_settings("control")
def rollback(**flags: Any) -> None:
    """Return to the previous version of the handlers."""
    _ask(Rollback(), flags)


def _ask(request: Reload | Rollback, flags: dict[str, Any]) -> None:
    with connect(flags) as control:
        print(printable(str(control.ask(request, Reloaded, LONGEST_RELOAD))))
