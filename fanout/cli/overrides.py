"""The commands for the operator's stored overrides. `fanout kick --block` also adds one."""

from datetime import datetime
from typing import Any

import click

from fanout.cli.operate import as_json
from fanout.cli.options import connect, refuse_url, with_settings
from fanout.control.reports import OverrideRow
from fanout.control.requests import ListOverrides, Record, Unblock
from fanout.text import printable

RECORD_ACTIONS = {"start": True, "stop": False, "reset": None}


@click.command(epilog="STREAM is a name such as live/show. It need not be on air yet.")
@click.argument("action", type=click.Choice(list(RECORD_ACTIONS)))
@click.argument("stream")
@with_settings("control")
def record(action: str, stream: str, **flags: Any) -> None:
    """Start or stop recording a stream, or let the settings decide again."""
    refuse_url(stream)
    with connect(flags) as control:
        request = Record(_replace_invalid_bytes(stream), RECORD_ACTIONS[action])
        print(printable(control.ask(request, str)))


@click.command(epilog="SUBJECT is an address or a stream's name, as `fanout overrides` lists it.")
@click.argument("subject")
@with_settings("control")
def unblock(subject: str, **flags: Any) -> None:
    """End a block that `fanout kick --block` has set."""
    with connect(flags) as control:
        print(printable(control.ask(Unblock(_replace_invalid_bytes(subject)), str)))


@click.command
@as_json
@with_settings("control")
def overrides(json: bool, **flags: Any) -> None:
    """List the blocks and the recording overrides."""
    with connect(flags) as control:
        rows = control.ask(ListOverrides(), list[OverrideRow])
    if json:
        from console.scripts import print_json

        print_json({"overrides": rows})
        return
    for row in rows:
        expiry = row.expires_at and f"  until {datetime.fromtimestamp(row.expires_at):%F %T}"
        print(printable(f"{row.kind:<13}  {row.subject}{expiry or ''}"))
    if not rows:
        print("there are no blocks or recording overrides")


def _replace_invalid_bytes(argument: str) -> str:
    return argument.encode(errors="surrogateescape").decode(errors="replace")
