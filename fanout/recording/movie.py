"""Turns one run's segments into the bytes of a file that stands alone. It does no I/O."""

import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from fanout.kept import Kept
from fanout.packaging.boxes import boxes
from fanout.packaging.segments import Segment
from fanout.recording.jobs import Write
from fanout.recording.layout import Place, build_fallback_box

INDEX_ENTRY = struct.Struct(">QQBBB")
"""A time and a fragment's offset, then the numbers of its `traf`, `trun` and sample."""
HAS_DATA_OFFSET, HAS_FIRST_FLAGS, HAS_DELAY = 0x1, 0x4, 0x800
FIELDS_BEFORE_DELAY = 0x700


class TrackPart(NamedTuple):
    """One track's share of a fragment."""

    track: int
    clock: memoryview
    """The field that says when its first sample is decoded."""
    delay: int
    """How much later that sample is shown."""


class Movie:
    """Its clock starts at zero, and it carries a duration and, once it is complete, an index."""

    place: Kept[Place]
    run: Kept[str]
    seconds: Kept[float]
    last_number: Kept[int]
    _timescale: Kept[int]
    _zeros: Kept[dict[int, int]]
    _index: Kept[dict[int, bytearray]]
    _header: Kept[bytes]
    _size: Kept[int]
    _duration_at: Kept[int]

    def __init__(self, place: Place, first: Segment) -> None:
        self.place, self.run = place, first.run.name
        self.seconds, self.last_number = 0.0, first.number - 1
        init = dict(boxes(first.run.init))
        moov = init[b"moov"]
        self._timescale = _after_dates(_child(moov, b"mvhd"))
        rates = {
            _after_dates(_child(trak, b"tkhd")): _after_dates(_child(trak, b"mdia", b"mdhd"))
            for trak in _children(moov, b"trak")
        }
        parts = [part for _, parts in _fragments(memoryview(first.data)) for part in parts]
        zero = min(
            (Fraction(int.from_bytes(part.clock), rates[part.track]) for part in parts), default=0
        )
        self._zeros = {track: int(zero * rate) for track, rate in rates.items()}
        self._index = {track: bytearray() for track in rates}
        others = b"".join(box for type, box in boxes(moov[8:]) if type != b"mvex")
        defaults = bytes(_child(moov, b"mvex")[8:])
        extends = _box(b"mvex", _box(b"mehd", b"\1\0\0\0" + bytes(8)) + defaults)
        marks = place.mark + build_fallback_box(first.run.source)
        self._header = bytes(init[b"ftyp"]) + marks + _box(b"moov", others + extends)
        self._size = len(self._header)
        self._duration_at = self._size - len(defaults) - 8
        self._unconfirmed: list[tuple[int, bytes]] = []

    def extension(self, segment: Segment) -> Write:
        """The write that adds it. Call `confirm` if that succeeds."""
        data, self._unconfirmed = bytearray(segment.data), []
        for offset, parts in _fragments(memoryview(data)):
            for number, (track, clock, delay) in enumerate(parts, 1):
                time = max(0, int.from_bytes(clock) - self._zeros[track])
                clock[:] = time.to_bytes(len(clock))
                if segment.starts and not offset:
                    entry = INDEX_ENTRY.pack(max(0, time + delay), self._size, number, 1, 1)
                    self._unconfirmed.append((track, entry))
        return self._write(bytes(data), self.seconds + segment.duration)

    def confirm(self, segment: Segment) -> None:
        self._header, self._size = b"", self._size + len(segment.data)
        self.seconds, self.last_number = self.seconds + segment.duration, segment.number
        for track, entry in self._unconfirmed:
            self._index[track] += entry

    def ending(self) -> Write:
        """The write that adds the index, without which some players cannot seek."""
        tables = b"".join(
            _box(b"tfra", struct.pack(">B3xI4xI", 1, track, len(rows) // INDEX_ENTRY.size) + rows)
            for track, rows in self._index.items()
        )
        own_size = _box(b"mfro", (8 + len(tables) + 16).to_bytes(8))
        return self._write(_box(b"mfra", tables + own_size), self.seconds, is_final=True)

    def _write(self, data: bytes, seconds: float, is_final: bool = False) -> Write:
        duration = round(seconds * self._timescale).to_bytes(8)
        return Write(
            self.place, self._header, self._size, data, self._duration_at, duration, is_final
        )


def _fragments(data: memoryview) -> Iterator[tuple[int, list[TrackPart]]]:
    """The offset and the parts of each. A segment nearly always has just one."""
    offset = 0
    for type, box in boxes(data):
        if type == b"moof":
            yield offset, [_part(traf) for traf in _children(box, b"traf")]
        offset += len(box)


def _part(traf: memoryview) -> TrackPart:
    inner = dict(reversed(list(boxes(traf[8:]))))  # the first of each type
    run = inner[b"trun"]
    flags = int.from_bytes(run[9:12])
    at = 16 + 4 * (flags & (HAS_DATA_OFFSET | HAS_FIRST_FLAGS | FIELDS_BEFORE_DELAY)).bit_count()
    delay = int.from_bytes(run[at : at + 4], signed=True) if flags & HAS_DELAY else 0
    return TrackPart(int.from_bytes(inner[b"tfhd"][12:16]), inner[b"tfdt"][12:], delay)


def _after_dates(header: memoryview) -> int:
    """The timescale of `mvhd` or `mdhd`, or the track's number in `tkhd`."""
    at = 28 if header[8] else 20
    return int.from_bytes(header[at : at + 4])


def _children(parent: memoryview, wanted: bytes) -> Iterator[memoryview]:
    return (box for type, box in boxes(parent[8:]) if type == wanted)


def _child(box: memoryview, *path: bytes) -> memoryview:
    for type in path:
        box = next(_children(box, type))
    return box


def _box(type: bytes, content: bytes) -> bytes:
    return (8 + len(content)).to_bytes(4) + type + content
