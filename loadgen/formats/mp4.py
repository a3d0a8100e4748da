"""Reads fragmented MP4, in which a new initialisation segment may come at any time."""

import struct
from collections.abc import Iterator

from fanout.errors import PeerError
from fanout.media.frame import VIDEO, Frame
from loadgen.formats.base import Format, Snapshot
from loadgen.formats.boxes import Track, every, find, number, spans, tracks_of

BASE_OFFSET, DESCRIPTION, DEFAULTS = 0x1, 0x2, (0x8, 0x10, 0x20)
DATA_OFFSET, FIRST_FLAGS, COLUMNS = 0x1, 0x4, (0x100, 0x200, 0x400, 0x800)
NOT_KEY = 0x10000
MOST_SAMPLES = 100_000


class Mp4(Format):
    def __init__(self) -> None:
        self._moov = self._unread = b""

    def read(self, data: bytes) -> list[Frame]:
        data, frames = self._unread + data, list[Frame]()
        done, moof = 0, b""
        for type, start, content, end in spans(data):
            if type == b"moof":
                done, moof = start, data[content:end]
                continue
            if type == b"moov":
                self._moov = data[content:end]
                tracks = tracks_of(self._moov).values()
                self.has_video = any(track.kind == VIDEO for track in tracks)
                frames += [Frame(track.kind, 0, track.header) for track in tracks]
            elif type == b"mdat":
                if not moof or not self._moov:
                    raise PeerError("MP4 media came without its moov or moof box")
                frames += sorted(self._fragment(moof, data[done:end]), key=lambda f: f.time)
            done, moof = end, b""
        self._unread, self.held = data[done:], len(data) - done
        return frames

    def snapshot(self, time: int) -> Snapshot:
        return "mp4", time, self._moov, self._unread

    def restore(self, snapshot: Snapshot, time: int) -> None:
        _, _, self._moov, self._unread = snapshot

    def _fragment(self, moof: bytes, fragment: bytes) -> Iterator[Frame]:
        for traf in every(moof, b"traf"):
            tfhd, tfdt = find(traf, b"tfhd"), find(traf, b"tfdt")
            if (track := tracks_of(self._moov).get(number(tfhd, 4))) is None:
                continue
            ticks, at = number(tfdt, 4, 8 if number(tfdt, 0, 1) else 4), 0
            for trun in every(traf, b"trun"):
                if number(trun, 0) & DATA_OFFSET:
                    at = number(trun, 8)
                for duration, size, flags in _samples(trun, _defaults(tfhd, track)):
                    if at + size > len(fragment):
                        raise PeerError("an MP4 sample lies outside its fragment")
                    data = track.starts[not flags & NOT_KEY] + fragment[at : at + size]
                    yield Frame(track.kind, ticks * 1000 // track.timescale, data)
                    ticks, at = ticks + duration, at + size


def _defaults(tfhd: bytes, track: Track) -> list[int]:
    flags, values = number(tfhd, 0), list(track.defaults)
    if flags & BASE_OFFSET:
        raise PeerError("an MP4 fragment counts from the start of a file, which a stream lacks")
    at = 12 if flags & DESCRIPTION else 8
    for index, flag in enumerate(DEFAULTS):
        if flags & flag:
            values[index], at = number(tfhd, at), at + 4
    return values


def _samples(trun: bytes, defaults: list[int]) -> Iterator[tuple[int, int, int]]:
    """Each one's duration, size and flags."""
    flags, count = number(trun, 0), number(trun, 4)
    at = 8 + 4 * (flags & (DATA_OFFSET | FIRST_FLAGS)).bit_count()
    present = [flag for flag in COLUMNS if flags & flag]
    if count > MOST_SAMPLES or at + 4 * count * len(present) > len(trun):
        raise PeerError("an MP4 run has more samples than it holds")
    table = struct.unpack_from(f">{count * len(present)}I", trun, at)
    durations, sizes, sample_flags = (
        list(table[present.index(flag) :: len(present)]) if flag in present else [default] * count
        for flag, default in zip(COLUMNS, defaults, strict=False)
    )
    if flags & FIRST_FLAGS and count:
        sample_flags[0] = number(trun, at - 4)
    return zip(durations, sizes, sample_flags, strict=True)
