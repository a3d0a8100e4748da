import math
import time
from typing import Any

import click

from fanout.cli.operate import SECONDS
from fanout.cli.options import connect, with_settings
from fanout.control.client import Control
from fanout.control.reports import Draining
from fanout.control.requests import DEFAULT_NOTICE, Drain
from fanout.errors import UserError
from fanout.text import counted

ASK_EVERY = 0.25


@click.command
@click.option(
    "--notice",
    type=SECONDS,
    metavar="SECONDS",
    help=f"Admit viewers for this long, until the balancer has noticed. Default: {DEFAULT_NOTICE}.",
)
@click.option("--wait", is_flag=True, help="Return once the last viewer has left.")
@click.option("--timeout", type=SECONDS, metavar="SECONDS", help="Wait, but fail after this long.")
@click.option("--undo", is_flag=True, help="Take viewers again.")
@with_settings("control")
def drain(
    notice: float | None, wait: bool, timeout: float | None, undo: bool, **flags: Any
) -> None:
    """Turn /healthz unready, and let the audience run out."""
    if undo and (wait or notice is not None or timeout is not None):
        raise click.UsageError("--undo goes with none of --notice, --wait and --timeout")
    if any(seconds is not None and math.isnan(seconds) for seconds in (notice, timeout)):
        raise click.UsageError("--notice and --timeout take a number of seconds")
    with connect(flags) as control:
        if undo:
            control.ask(Drain("undo"), Draining)
            print("the server takes new viewers")
            return
        state = control.ask(Drain("begin", DEFAULT_NOTICE if notice is None else notice), Draining)
        when = f"in {math.ceil(state.notice_left)} s" if state.notice_left else "now"
        watching = counted(state.viewers, "viewer")
        print(f"draining with {watching}: /healthz says 503, and new ones are refused {when}")
        if wait or timeout is not None:
            _wait_until_empty(control, math.inf if timeout is None else timeout)
            print("the last viewer has left")


def _wait_until_empty(control: Control, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not (state := control.ask(Drain("ask"), Draining)).is_over:
        if not state.is_on:
            raise UserError("the drain has been undone")
        if time.monotonic() >= deadline:
            watching = counted(state.viewers, "viewer")
            raise UserError(f"still draining after {timeout:g} s, with {watching}")
        time.sleep(ASK_EVERY)
