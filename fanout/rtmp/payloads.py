"""Frames out of the messages that wrap them: data messages and aggregates."""

from collections.abc import Iterator

from fanout.errors import PeerError
from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.rtmp import amf
from fanout.rtmp.chunk_reader import AGGREGATE, MAX_COMMAND_SIZE
from fanout.rtmp.messages import AMF3_DATA

WRAPPERS = (DATA, AMF3_DATA, AGGREGATE)
SET_DATA_FRAME = amf.encode("@setDataFrame")
TAG_HEADER, TAG_TRAILER = 11, 4
MAX_AGGREGATED = 1000


def unwrap(type: int, time: int, body: bytes) -> Iterator[Frame]:
    if type == AGGREGATE:
        yield from _split(time, body)
    elif type in (AUDIO, VIDEO):
        yield Frame(type, time, body)
    elif type in WRAPPERS and (data := _data(type, body)) is not None:
        yield Frame(DATA, time, data)


def _data(type: int, body: bytes) -> bytes | None:
    """What viewers should get: empty to clear the metadata, None for nothing."""
    data = body[1:] if type == AMF3_DATA and body[:1] == b"\0" else body
    data = data.removeprefix(SET_DATA_FRAME)
    try:
        values = amf.decode(data) if len(data) <= MAX_COMMAND_SIZE else []
    except PeerError:
        return None  # such as a timecode track
    if not values or not isinstance(values[0], str):
        return None
    if type == AMF3_DATA and amf.AMF3 in data and "onMetaData" in values[:2]:
        # Few players read AMF3, and joiners get only metadata that is recognised.
        data = amf.encode(*values).removeprefix(SET_DATA_FRAME)
        return data if len(data) <= MAX_COMMAND_SIZE else None
    return b"" if values[0] == "@clearDataFrame" else data


def _split(time: int, body: bytes) -> Iterator[Frame]:
    at, shift, tags, other_bytes = 0, None, 0, 0
    while at + TAG_HEADER <= len(body):
        type, end = body[at], at + TAG_HEADER + int.from_bytes(body[at + 1 : at + 4])
        if end > len(body):
            raise PeerError("an aggregate message is cut short")
        tags += 1
        other_bytes += 0 if type in (AUDIO, VIDEO) else end - at
        if tags > MAX_AGGREGATED or other_bytes > MAX_COMMAND_SIZE:
            raise PeerError(f"an aggregate has over {MAX_AGGREGATED} parts, or too much data")
        inner_time = body[at + 7] << 24 | int.from_bytes(body[at + 4 : at + 7])
        if shift is None:
            shift = time - inner_time
        if type != AGGREGATE:
            yield from unwrap(type, inner_time + shift, body[at + TAG_HEADER : end])
        at = end + TAG_TRAILER
