"""The console's data for a shell or a script: printed once, as text or JSON."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

from console import header, tables
from fanout.control.reports import Moment, Sort, StreamRow

UNLIMITED = 10_000


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value)))  # which escapes all that is not ASCII


def print_lines(lines: Iterable[Text]) -> None:
    Console(soft_wrap=True).print(Text("\n").join(lines))


def print_top(now: Moment, sort: Sort) -> None:
    width = _width()
    print_lines(
        [
            header.totals(now, [], width),
            *header.workers(now, [], width, UNLIMITED),
            *header.handlers(now, width),
            *header.diagnosis(now, width),
            Text(),
            *tables.actor_table(now.actors, sort, width),
        ]
    )


def print_streams(rows: list[StreamRow]) -> None:
    relays = tables.relay_table(rows, _width())
    print_lines([*tables.stream_table(rows, _width()), *[Text()] * bool(relays), *relays])


def _width() -> int:
    return Console().width if sys.stdout.isatty() else UNLIMITED
