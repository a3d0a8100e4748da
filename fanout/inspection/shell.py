"""The Python prompt inside a worker."""

import code
import sys

from actors import named, registry
from actors.watchdog import Watchdog
from fanout.control.reports import ShellOutput
from fanout.control.requests import SHELL_COMPUTE_LIMIT, SHELL_WAIT_LIMIT
from fanout.handlers.output import output_captured
from fanout.stream.stream import Stream

OUTPUT_LIMIT = 1 << 20


class Shell(code.InteractiveConsole):
    def __init__(self) -> None:
        super().__init__({"actors": registry.actors, "named": named, "stream": _stream})

    def evaluate(self, line: str) -> ShellOutput:
        watchdog = Watchdog(SHELL_COMPUTE_LIMIT, SHELL_WAIT_LIMIT)
        with output_captured() as output:
            try:
                wants_more = bool(watchdog.call(self.push, line))
            except SystemExit:
                self.resetbuffer()
                wants_more = False
                print("Ctrl-D leaves the shell. The worker keeps running.", file=sys.stderr)
        return ShellOutput(output.getvalue()[:OUTPUT_LIMIT], wants_more)


def _stream(name: str) -> Stream:
    for actor in registry.actors.values():
        if isinstance(actor, Stream) and actor.name == name:
            return actor
    raise LookupError(f"{name} is not on this worker")
