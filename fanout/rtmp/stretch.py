"""Spots a read that viewers can get as it is, which spares taking it apart and packing it again.

FFmpeg, for one, sends most of a stream in the very chunks that `chunk_writer` would make of it.
"""

import struct

from msgspec import Struct

from fanout.media.frame import Frame
from fanout.media.tags import LONGEST_EMPTY
from fanout.media.timeline import USUAL_STEP
from fanout.rtmp.chunk_reader import ChunkReader
from fanout.rtmp.chunk_writer import CHUNK_STREAMS, STEP_HEADERS, unpack_steps

MOST_FRAMES = 32
OPENING_SIZE = 2
"""Enough to tell a key frame or a codec header from an ordinary frame."""
HEADER_SIZE = 8
_glance = struct.Struct(f">HHBHB{OPENING_SIZE}s").unpack_from


class Track(Struct, array_like=True, gc=False):
    opening: bytes
    """How all of its frames begin."""
    before: int
    after: int
    """The encoder's time at the frame before them, and at the last."""
    frames: int = 0
    last_size: int = 0
    last_step: int = 0


class Stretch(Struct, array_like=True, gc=False):
    """Whole frames of an unremarkable size and pace."""

    chunks: bytes
    weight: int
    """The number of frames."""
    tracks: dict[int, Track]

    def unpack(self) -> list[Frame]:
        return unpack_steps(self.chunks, {kind: track.after for kind, track in self.tracks.items()})


def read_stretch(reader: ChunkReader, data: bytes) -> Stretch | None:
    """Takes all of `data` in place of `reader.feed`, or returns None with nothing changed."""
    if reader.chunk_left or reader.data:
        return None
    streams, largest, last_start = reader.streams, reader.chunk_size, len(data) - LONGEST_EMPTY
    tracks: dict[int, Track] = {}
    at = weight = 0
    while at < last_start and weight < MOST_FRAMES:
        header, step, is_huge, size, kind, opening = _glance(data, at)
        if kind in tracks:
            track = tracks[kind]
        elif (stream := streams.get(CHUNK_STREAMS.get(kind, 0))) and stream.shortcut == kind:
            track = tracks[kind] = Track(opening, stream.time, stream.time)
        else:
            return None
        if header != STEP_HEADERS[kind] or opening != track.opening or step > USUAL_STEP:
            return None
        if is_huge or not LONGEST_EMPTY < size <= largest:
            return None
        track.after += step
        track.frames += 1
        track.last_size, track.last_step = size, step
        at += HEADER_SIZE + size
        weight += 1
    if not at or at != len(data):
        return None
    for kind, track in tracks.items():
        stream = streams[CHUNK_STREAMS[kind]]
        stream.time, stream.size, stream.delta = track.after, track.last_size, track.last_step
    return Stretch(data, weight, tracks)
