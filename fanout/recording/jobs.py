"""What a worker and its disk process say to each other."""

from typing import Any, Protocol

import msgspec
from msgspec import Struct

from fanout.recording.layout import Place

SYNC_ERROR_NUMBER = -1
"""Replaces the job number in an `Outcome` that reports a failed background sync."""


class Write(Struct, tag=True, array_like=True):
    """Adds boxes to a file that is `size` bytes long, or with `header` creates it first."""

    place: Place
    header: bytes
    size: int
    boxes: bytes
    duration_at: int
    duration: bytes
    is_final: bool
    """Whether it completes the file, which is then synced without delay."""


class Read(Struct, tag=True, array_like=True):
    place: Place
    offset: int
    count: int


class Sweep(Struct, tag=True, array_like=True):
    """Applies the retention. A limit of 0 is none."""

    root: str
    max_age: float
    max_size: float


class SyncAll(Struct, tag=True, array_like=True):
    """Its outcome is sent once every earlier write has been synced."""


Job = Write | Read | Sweep | SyncAll


class Outcome(Struct, array_like=True):
    size: int = 0
    """Of the file that was read, or the number of files that were deleted."""
    data: bytes = b""
    errno: int = 0
    error: str = ""
    fallback: str = ""
    """`Mark.fallback` of the file that was read."""


class Readable(Protocol):
    def read(self, count: int, /) -> bytes: ...


def pack(number: int, message: Job | Outcome) -> bytearray:
    packed = bytearray(4)
    msgspec.msgpack.Encoder().encode_into((number, message), packed, 4)
    packed[:4] = (len(packed) - 4).to_bytes(4)
    return packed


def receive(source: Readable, decoder: msgspec.msgpack.Decoder[Any]) -> Any:
    """The next number and message, or None once the other side has gone."""
    try:
        size = int.from_bytes(source.read(4))
        data = source.read(size)
    except OSError:
        return None
    return decoder.decode(data) if size and len(data) == size else None
