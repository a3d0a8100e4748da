"""Writes one line for each event to standard error, with repeats summed up."""

import contextlib
import json
import os
import time
from collections.abc import Hashable
from datetime import datetime
from typing import Self

import gevent
import msgspec
from gevent.queue import JoinableQueue
from gevent.threadpool import ThreadPool

from fanout.logs import Event
from fanout.text import printable

REPEAT_WINDOW = 1.0
BACKLOG = 10_000
CLOSE_TIMEOUT = 1.0


class LogOutput:
    """The writing is done in a real thread, so a reader that stalls holds up nothing."""

    def __init__(self, format: str) -> None:
        self._format = _as_json if format == "json" else _as_text
        self._repeats: dict[Hashable, list[Event]] = {}
        """For each recent warning or error: the last repeat, whose `repeats` counts them."""
        self._lines: JoinableQueue[str] = JoinableQueue()
        self._lost = 0
        self._thread = ThreadPool(1)
        gevent.spawn(self._drain)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for kind in list(self._repeats):
            self._sum_up(kind)
        self._lines.join(CLOSE_TIMEOUT)

    def write(self, event: Event) -> None:
        kind = event.stack or event.message
        if kind in self._repeats:
            event.repeats = 1 + sum(earlier.repeats for earlier in self._repeats[kind])
            self._repeats[kind] = [event]
            return
        if event.level != "INFO":
            self._open_window(kind)
        self._queue(event)

    def _open_window(self, kind: Hashable) -> None:
        self._repeats[kind] = []
        gevent.spawn_later(REPEAT_WINDOW, self._sum_up, kind)

    def _sum_up(self, kind: Hashable) -> None:
        for last in self._repeats.pop(kind, ()):
            self._queue(last)
            self._open_window(kind)

    def _queue(self, event: Event) -> None:
        if self._lines.qsize() >= BACKLOG:
            self._lost += 1
            return
        if self._lost:
            loss = Event(time.time(), "WARNING", f"{self._lost} log lines were not read in time")
            self._lines.put(self._format(loss))
            self._lost = 0
        self._lines.put(self._format(event))

    def _drain(self) -> None:
        for line in self._lines:
            self._thread.apply(_write_line, (line,))
            self._lines.task_done()


def _write_line(line: str) -> None:
    data = f"{line}\n".encode(errors="backslashreplace")
    with contextlib.suppress(OSError):  # with no reader left, the server still serves
        while data:
            data = data[os.write(2, data) :]


def _as_text(event: Event) -> str:
    peer = event.peer and f" [{event.peer}]"
    repeats = f" ({event.repeats} more like this)" if event.repeats else ""
    stack = event.stack and f", in {event.stack}"
    when = f"{datetime.fromtimestamp(event.time):%Y-%m-%d %H:%M:%S}"
    return printable(f"{when} {event.level} {event.message}{peer}{stack}{repeats}")


def _as_json(event: Event) -> str:
    when = datetime.fromtimestamp(event.time).astimezone().isoformat(timespec="milliseconds")
    return json.dumps(msgspec.to_builtins(event) | {"time": when})
