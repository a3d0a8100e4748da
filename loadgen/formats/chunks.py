"""A chunk reader that can tell when another viewer's reader would have done just the same."""

import struct
from dataclasses import dataclass

from fanout.media.frame import AUDIO, VIDEO, Frame
from fanout.rtmp.chunk_reader import AGGREGATE, EXTENDED, ChunkReader, ChunkStream
from loadgen.formats.base import Snapshot

MEDIA = (AUDIO, VIDEO, AGGREGATE)

_unpack_anchor = struct.Struct(">II4s").unpack_from


@dataclass(slots=True)
class Reader(ChunkReader):
    is_personal: bool = False
    """Set by whatever a snapshot leaves out: a time that is no step, or a message not of media."""

    def snapshot(self, time: int) -> Snapshot | None:
        """All that decides how media is read from here on, with times counted from `time`."""
        if self.chunk_left and self.streams[self.open_id].type not in MEDIA:
            return None
        streams = [
            (id, s.type, s.size, s.stream_id, s.time - time, s.delta, s.extended, _copy(s.partial))
            for id, s in self.streams.items()
            if s.type in MEDIA
        ]
        streams.sort()
        open_id = self.open_id if self.chunk_left else 0
        return self.chunk_size, self.data, open_id, self.chunk_left, *streams

    def restore(self, snapshot: Snapshot, time: int) -> None:
        self.chunk_size, self.data, self.open_id, self.chunk_left, *streams = snapshot
        for id, type, size, stream_id, offset, delta, extended, partial in streams:
            stream = ChunkStream(type, size, stream_id, time + offset, delta, extended)
            if partial is not None:
                stream.partial = bytearray(partial)
            elif type != AGGREGATE and id < 64 and not extended:
                stream.shortcut = type
            self.streams[id] = stream
        if self.chunk_left:
            self.streams[self.open_id].shortcut = -1
        self.held = sum([len(s.partial) for s in self.streams.values() if s.partial])

    def _read_header(self) -> bool:
        form, id = divmod(self.data[self.at], 64)
        stream = self.streams.get(id)
        was_media = stream is not None and stream.type in MEDIA
        if not ChunkReader._read_header(self):
            return False
        stream = self.streams[self.open_id]
        if not form or not was_media or stream.type not in MEDIA or stream.extended:
            self.is_personal = True
        return True

    def _read_whole_frames(self, frames: list[Frame]) -> None:
        """Adds a short cut for servers that put every frame under a type 0 header, as SRS does."""
        data, at, streams = self.data, self.at, self.streams
        available = len(data)
        while (start := at + 12) <= available and data[at] < 64:
            first, second, stream_id = _unpack_anchor(data, at)
            stream, time, size = streams.get(first >> 24), first & EXTENDED, second >> 8
            if stream is None or stream.shortcut != second & 0xFF or time == EXTENDED:
                break
            if size > self.chunk_size or start + size > available:
                break
            at = start + size
            stream.size, stream.stream_id = size, int.from_bytes(stream_id, "little")
            stream.time = stream.delta = time
            frames.append(Frame(stream.type, time, data[start:at]))
            self.is_personal = True
        self.at = at
        if at < available:
            ChunkReader._read_whole_frames(self, frames)


def _copy(partial: bytearray | None) -> bytes | None:
    return None if partial is None else bytes(partial)
