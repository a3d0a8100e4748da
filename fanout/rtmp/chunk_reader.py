"""Reassembles messages from RTMP chunks. Its state is plain data, at any byte."""

import struct
from dataclasses import dataclass, field

from msgspec import Struct

from fanout.errors import PeerError
from fanout.media.frame import AUDIO, VIDEO, Frame

EXTENDED = 0xFFFFFF
HEADER_SIZES = (11, 7, 3, 0)
MAX_CHUNK_STREAMS = 64
MAX_COMMAND_SIZE = 64 << 10
MAX_MEDIA_SIZE = 0xFFFFFF
AGGREGATE = 22

_unpack_header = struct.Struct(">BBHI").unpack_from


class Message(Struct, gc=False):
    type: int
    time: int
    stream_id: int
    data: bytes


@dataclass(slots=True)
class ChunkStream:
    """What later headers on the same chunk stream may leave out."""

    type: int = 0
    size: int = 0
    stream_id: int = 0
    time: int = 0
    delta: int = 0
    extended: bool = False
    partial: bytearray | None = None
    shortcut: int = -1
    """The type of frame that may take the short cut now."""

    def is_continued_by(self, form: int, delta: int, size: int, type: int) -> bool:
        """A message's later chunks should have type 3 headers, but may repeat a longer one."""
        same_time = delta in (0, self.delta) if form else delta == self.time & 0xFFFFFFFF
        return same_time and (size, type) == (self.size, self.type)


@dataclass(slots=True)
class ChunkReader:
    chunk_size: int = 128
    media_limit: int = MAX_COMMAND_SIZE
    """The largest audio or video message. Unfinished messages may hold twice this."""
    streams: dict[int, ChunkStream] = field(default_factory=dict)
    data: bytes = b""
    at: int = 0
    open_id: int = 0
    chunk_left: int = 0
    """How much of the current chunk, on chunk stream `open_id`, has yet to come."""
    held: int = 0
    searched: int = 0
    """How far the short cut has looked in vain. Looking there again would be quadratic."""

    def feed(self, data: bytes) -> None:
        self.data = self.data[self.at :] + data if self.at < len(self.data) else data
        self.at = self.searched = 0

    def read(self, frames: list[Frame]) -> Message | None:
        """Append audio and video to `frames` up to the next other message, and return that.

        None means that more bytes are needed. Raises PeerError.
        """
        while True:
            if not self.chunk_left:
                self._read_whole_frames(frames)
                if self.at == len(self.data) or not self._read_header():
                    break
            stream = self.streams[self.open_id]
            if (body := self._read_body(stream)) is not None:
                if stream.type not in (AUDIO, VIDEO):
                    return Message(stream.type, stream.time, stream.stream_id, body)
                frames.append(Frame(stream.type, stream.time, body))
                if self.open_id < 64 and not stream.extended:
                    stream.shortcut = stream.type
            elif self.chunk_left:
                break
        self.data = self.data[self.at :]
        self.at = 0
        return None

    def abort(self, chunk_stream_id: int) -> None:
        if (stream := self.streams.get(chunk_stream_id)) and stream.partial is not None:
            self.held -= len(stream.partial)
            stream.partial = None

    def _read_whole_frames(self, frames: list[Frame]) -> None:
        """The short cut for what encoders send nearly always.

        That is a frame under a type 1 header, all here, with no other chunk between its own.
        """
        data, at, chunk_size, streams = self.data, self.at, self.chunk_size, self.streams
        available = len(data)
        while (start := at + 8) <= available:
            first, long_delta, delta, last = _unpack_header(data, at)
            stream, size = streams.get(first - 0x40), last >> 8
            if stream is None or last & 0xFF != stream.shortcut or long_delta:
                break
            end = start + size
            if size <= chunk_size:
                if end > available:
                    break
                body = data[start:end]
            else:
                end += (size - 1) // chunk_size
                if end > available or not (whole := self._join(start, end, chunk_size, first)):
                    break
                body = bytes(whole)
            stream.size = size
            stream.delta = delta
            stream.time = time = stream.time + delta
            frames.append(Frame(stream.type, time, body))
            at = end
        self.at = at

    def _join(self, start: int, end: int, first_joint: int, id: int) -> bytearray | None:
        """The bytes between the chunks' headers, if all of those just continue this message."""
        if start < self.searched:
            return None
        joints = self.data[start + first_joint : end : self.chunk_size + 1]
        if joints.count(id | 0xC0) != len(joints):
            self.searched = end
            return None
        joined = bytearray(self.data[start:end])
        del joined[first_joint :: self.chunk_size + 1]
        return joined

    def _read_later_chunks(self, missing: int) -> bytes | bytearray:
        """The short cut for a frame that is not all here: as many whole chunks as have come."""
        start, size = self.at, self.chunk_size
        count = min((missing - 1) // size, (len(self.data) - start) // (size + 1))
        if not count or not (
            joined := self._join(start, start + count * (size + 1), 0, self.open_id)
        ):
            return b""
        self.at += count + len(joined)
        return joined

    def _read_header(self) -> bool:
        """False, with nothing changed, while the header is incomplete."""
        data = self.data
        form, id = divmod(data[self.at], 64)
        fields = self.at + (1 if id > 1 else id + 2)
        end = fields + HEADER_SIZES[form]
        if end > len(data):
            return False
        if id < 2:
            id = 64 + int.from_bytes(data[self.at + 1 : fields], "little")
        stream = self.streams.get(id) or self._open_stream(id, form)
        if form == 3:
            if stream.extended:
                # FFmpeg repeats the extended timestamp here, and older OBS does not.
                following = data[end : end + 4]
                repeats = (stream.delta.to_bytes(4), (stream.time & 0xFFFFFFFF).to_bytes(4))
                if any(repeat.startswith(following) for repeat in repeats):
                    end += 4
                    if end > len(data):
                        return False
        else:
            delta = int.from_bytes(data[fields : fields + 3])
            extended = delta == EXTENDED
            if extended:
                delta, end = int.from_bytes(data[end : end + 4]), end + 4
                if end > len(data):
                    return False
            size, type = stream.size, stream.type
            if form < 2:
                size, type = int.from_bytes(data[fields + 3 : fields + 6]), data[fields + 6]
            stream.extended = extended
            if stream.partial is None or not stream.is_continued_by(form, delta, size, type):
                self.abort(id)
                stream.delta, stream.size, stream.type = delta, size, type
                if form == 0:
                    stream.stream_id = int.from_bytes(data[fields + 7 : fields + 11], "little")
                    stream.time = 0
        if stream.partial is None:
            limit = (
                self.media_limit if stream.type in (AUDIO, VIDEO, AGGREGATE) else MAX_COMMAND_SIZE
            )
            if stream.size > limit:
                raise PeerError(f"a message of type {stream.type} is over {limit} bytes")
            stream.time += stream.delta
        received = len(stream.partial or b"")
        self.at, self.open_id, stream.shortcut = end, id, -1
        self.chunk_left = min(self.chunk_size, stream.size - received)
        return True

    def _open_stream(self, id: int, form: int) -> ChunkStream:
        if form > 1:  # librtmp opens one with type 1
            raise PeerError("a chunk continues a chunk stream that was never opened")
        if len(self.streams) >= MAX_CHUNK_STREAMS:
            raise PeerError(f"more than {MAX_CHUNK_STREAMS} chunk streams are open")
        return self.streams.setdefault(id, ChunkStream())

    def _read_body(self, stream: ChunkStream) -> bytes | None:
        """Take what has come of the current chunk. Returns the message once it is whole."""
        piece = self.data[self.at : self.at + self.chunk_left]
        self.at += len(piece)
        self.chunk_left -= len(piece)
        if stream.partial is None:
            if len(piece) == stream.size:
                return piece
            stream.partial = bytearray()
        missing = stream.size - len(stream.partial) - len(piece)
        if missing and self.open_id < 64 and not stream.extended:
            piece += self._read_later_chunks(missing)
        stream.partial += piece
        self.held += len(piece)
        if len(stream.partial) == stream.size:
            body = bytes(stream.partial)
            self.abort(self.open_id)
            return body
        if self.held > 2 * self.media_limit:
            raise PeerError(f"unfinished messages hold more than {2 * self.media_limit} bytes")
        return None
