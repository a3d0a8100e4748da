"""Splits messages into RTMP chunks, such that all viewers of a stream can share the bytes.

Media goes out under type 1 headers, which give the time as a step and no stream id. Only a
viewer's first frame on each track, its anchor, needs a type 0 header of its own.
"""

import struct

from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.rtmp.chunk_reader import EXTENDED, MAX_MEDIA_SIZE, ChunkReader, ChunkStream

CHUNK_SIZE = 65536
CHUNK_STREAMS = {AUDIO: 4, DATA: 5, VIDEO: 6}
STEP_HEADERS = {kind: (0x40 | id) << 8 for kind, id in CHUNK_STREAMS.items()}

pack_header = struct.Struct(">HHI").pack
"""Takes the first two bytes, the low half of the time, and `size << 8 | type`."""


def pack_message(
    chunk_stream: int,
    type: int,
    time: int,
    stream_id: int | None,
    body: bytes,
    size: int = CHUNK_SIZE,
) -> bytes:
    """Under a type 0 header or, with no `stream_id`, a type 1 header whose `time` is a step."""
    time &= 0xFFFFFFFF
    first = chunk_stream if stream_id is not None else 0x40 | chunk_stream
    high, low = divmod(min(time, EXTENDED), 1 << 16)
    header = pack_header(first << 8 | high, low, len(body) << 8 | type)
    if stream_id is not None:
        header += stream_id.to_bytes(4, "little")
    extension = time.to_bytes(4) if time >= EXTENDED else b""
    if len(body) > size:
        view, joint = memoryview(body), bytes([0xC0 | chunk_stream]) + extension
        body = joint.join([view[at : at + size] for at in range(0, len(body), size)])
    return header + extension + body


def pack_step(kind: int, step: int, data: bytes) -> bytes:
    """A frame for every viewer that is anchored on its track."""
    return pack_message(CHUNK_STREAMS[kind], kind, step, None, data)


def pack_anchor(frame: Frame, time: int, stream_id: int) -> bytes:
    return pack_message(CHUNK_STREAMS[frame.kind], frame.kind, time, stream_id, frame.data)


def unpack_steps(chunks: bytes, times: dict[int, int]) -> list[Frame]:
    """Undoes `pack_step`. `times` has that of each track's last frame."""
    # With its chunk streams open, even each track's first frame takes the short cut.
    opened = {CHUNK_STREAMS[kind]: ChunkStream(kind, shortcut=kind) for kind in (AUDIO, VIDEO)}
    reader = ChunkReader(CHUNK_SIZE, MAX_MEDIA_SIZE, opened, chunks)
    frames: list[Frame] = []
    while (message := reader.read(frames)) is not None:
        frames.append(Frame(message.type, message.time, message.data))
    # The chunks hold only steps, so the reader has counted each track from zero.
    counted = {frame.kind: frame.time for frame in frames}
    for frame in frames:
        frame.time += times[frame.kind] - counted[frame.kind]
    return frames
