import sys
from typing import Any

import click

from fanout.cli.options import connect, with_settings
from fanout.control.reports import ShellOutput
from fanout.control.requests import SHELL_WAIT_LIMIT, Evaluate
from fanout.text import printable

BANNER = "Python inside worker {}, which serves viewers. Try actors, named(NAME) and stream(NAME)."


@click.command
@click.option("--worker", default=0, metavar="N", help="Which worker. Default: 0.")
@with_settings("control")
def shell(worker: int, **flags: Any) -> None:
    """Open a Python prompt inside a live worker."""
    with connect(flags) as control:

        def evaluate(line: str) -> bool:
            output = control.ask(Evaluate(worker, line), ShellOutput, SHELL_WAIT_LIMIT)
            print("\n".join(map(printable, output.text.split("\n"))), end="", flush=True)
            return output.wants_more

        wants_more, is_interactive = evaluate(""), sys.stdin.isatty()
        if is_interactive:
            import readline  # noqa: F401  # gives `input` editing and history

            print(BANNER.format(worker))
        while True:
            try:
                line = input(("... " if wants_more else ">>> ") if is_interactive else "")
            except KeyboardInterrupt:
                print()
                continue
            except EOFError:
                evaluate("")  # ends a block that is still open
                return
            wants_more = evaluate(line)
