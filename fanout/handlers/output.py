"""What handlers print becomes log events, since a stalled reader must not stop the video."""

import contextlib
import io
import logging
import sys
from collections.abc import Iterator

import greenlet

log = logging.getLogger("fanout")
LONGEST_LINE = 4096
_captures: dict[greenlet.greenlet, io.StringIO] = {}


class LoggedOutput(io.TextIOBase):
    def __init__(self) -> None:
        self._unfinished = ""

    def write(self, text: str) -> int:
        if capture := _captures.get(greenlet.getcurrent()):
            return capture.write(text)
        *lines, rest = (self._unfinished + text).split("\n")
        self._unfinished = rest[:LONGEST_LINE]
        for line in filter(None, lines):
            log.info("%s", line[:LONGEST_LINE])
        return len(text)


@contextlib.contextmanager
def output_logged() -> Iterator[None]:
    with contextlib.redirect_stdout(LoggedOutput()), contextlib.redirect_stderr(sys.stdout):
        yield


@contextlib.contextmanager
def output_captured() -> Iterator[io.StringIO]:
    """Only the caller's own output, even while it waits and others print."""
    caller = greenlet.getcurrent()
    try:
        yield _captures.setdefault(caller, io.StringIO())
    finally:
        del _captures[caller]
