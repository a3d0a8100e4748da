"""Serializes `stream.state`, reporting progress after each pickle frame of 64 kB.

It is pickled, as only that keeps tuples, sets and counters what they are. No client sees it.
"""

import io
import pickle
from collections.abc import Buffer, Callable
from typing import Any

from fanout.errors import UserError


class ProgressFile:
    """A file in memory. It is no BytesIO, whose methods pickle could call without reporting."""

    def __init__(self, report_progress: Callable[[], None], data: bytes = b"") -> None:
        self.buffer, self._report_progress = io.BytesIO(data), report_progress

    def write(self, data: Buffer) -> int:
        self._report_progress()
        return self.buffer.write(data)

    def read(self, size: int) -> bytes:
        self._report_progress()
        return self.buffer.read(size)

    def readline(self) -> bytes:
        return self.buffer.readline()


def dump_state(name: str, state: dict[str, Any], report_progress: Callable[[], None]) -> bytes:
    """Raises UserError, or the ConnectionError of `report_progress`."""
    file = ProgressFile(report_progress)
    try:
        pickle.dump(state, file)
    except ConnectionError:
        raise
    except Exception as error:
        raise UserError(f"the handlers' state of {name} is not plain data: {error}") from None
    return file.buffer.getvalue()


def load_state(data: bytes, report_progress: Callable[[], None]) -> dict[str, Any]:
    state: dict[str, Any] = pickle.load(ProgressFile(report_progress, data))
    return state
