"""Turns log records into events, which all end up with the master."""

import logging
import traceback
from collections.abc import Callable

from msgspec import Struct

from actors import named
from fanout.text import without_queries

STACK_DEPTH = 6


class Event(Struct, omit_defaults=True):
    time: float
    level: str
    message: str
    peer: str = ""
    stack: str = ""
    repeats: int = 0
    """When set, the event stands for this many that were left out."""


class Handler(logging.Handler):
    def __init__(self, take: Callable[[Event], object]) -> None:
        super().__init__()
        self._take = take

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        try:
            message = record.getMessage()
        except Exception as mistake:  # a handler's logging call must not fail its client
            message = f"{record.msg!r} could not be logged: {mistake}"
        stack = ""
        if error is not None:
            frames = traceback.extract_tb(error.__traceback__, -STACK_DEPTH)
            stack = " > ".join(f"{at.name} ({at.filename}:{at.lineno})" for at in frames)
            if (summary := traceback.format_exception_only(error)[-1].strip()) not in message:
                message += f": {summary}"
        text = without_queries(message).encode(errors="backslashreplace").decode()
        self._take(
            Event(record.created, record.levelname, text, getattr(record, "peer", ""), stack)
        )


def write_to(take: Callable[[Event], object]) -> None:
    logging.basicConfig(level=logging.INFO, handlers=[Handler(take)])


def forward_to(master: int) -> None:
    """A worker never writes logs itself, since a full pipe would stop its video."""
    write_to(named("scribe", master).tell)
