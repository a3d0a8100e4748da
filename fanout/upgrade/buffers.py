"""Moves large `bytes` objects beside a msgpack message: each once, however many hold it."""

import os
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import msgspec
from msgspec import msgpack

from fanout.kept import BINARY_TYPES

MIN_BUFFER_SIZE = 2048
MIN_BULK_SIZE = 256 << 10
"""With less media than this in a value, searching it for buffers costs more than it saves."""
REFERENCE = struct.Struct("!QQ")
"""A buffer's offset in the file, and its size."""


class Bulk:
    """Wraps a value for a field of type Any, in which it arrives as builtin types."""

    def __init__(self, value: Any) -> None:
        self.value = value


def mark_bulk(value: Any, media_size: int) -> Any:
    return Bulk(value) if media_size >= MIN_BULK_SIZE else value


class BufferWriter:
    def __init__(self, file: BinaryIO, report_progress: Callable[[], None]) -> None:
        self._file, self._report_progress, self.size = file, report_progress, 0
        self._written: dict[int, tuple[bytes, msgpack.Ext]] = {}
        """By id. Holding the buffer keeps that id from being reused."""

    def extract_buffers(self, bulk: Bulk) -> Any:
        """Writes the large buffers, and returns the value with references in their stead."""
        return self._replace_buffers(msgspec.to_builtins(bulk.value, builtin_types=BINARY_TYPES))

    def _replace_buffers(self, value: Any) -> Any:
        value_type = type(value)
        if value_type is list or value_type is tuple:
            return [self._replace_buffers(item) for item in value]
        if value_type is dict:
            return {key: self._replace_buffers(item) for key, item in value.items()}
        if value_type not in (bytes, memoryview) or len(value) < MIN_BUFFER_SIZE:
            return value
        if id(value) not in self._written:
            size = self._file.write(value)
            self._written[id(value)] = value, msgpack.Ext(0, REFERENCE.pack(self.size, size))
            self.size += size
            self._report_progress()
        return self._written[id(value)][1]


class BufferReader:
    def __init__(self, fd: int, report_progress: Callable[[], None]) -> None:
        self._fd, self._report_progress = fd, report_progress
        self._buffers: dict[int, bytes] = {}

    def read_buffer(self, _code: int, reference: memoryview) -> bytes:
        """msgpack's `ext_hook`."""
        offset, size = REFERENCE.unpack(reference)
        if offset not in self._buffers:
            self._buffers[offset] = os.pread(self._fd, size, offset)
            self._report_progress()
        return self._buffers[offset]
