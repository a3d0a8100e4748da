"""Passes a stream's frames through `on_frame`."""

from typing import Any

from actors import breathe
from fanout.handlers import api
from fanout.handlers.hooks import FAILED, Hooks
from fanout.media.frame import DATA, VIDEO, Frame
from fanout.media.tags import Role, read_tag
from fanout.rtmp.chunk_reader import MAX_MEDIA_SIZE


def filtered(hooks: Hooks, stream: api.Stream, frames: list[Frame]) -> list[Frame]:
    """Headers and data bypass the handler, so that dropping frames cannot make the rest useless."""
    kept = []
    for frame in frames:
        tag = None if frame.kind == DATA else read_tag(frame.kind, frame.data)
        if tag is not None and tag.role in (Role.ORDINARY, Role.KEY):
            kind: Any = "video" if frame.kind == VIDEO else "audio"
            given = api.Frame(kind, frame.time, frame.data, tag.role is Role.KEY, tag.codec)
            result = hooks.call("on_frame", stream, given, check=_time_and_data)
            breathe()
            if result is None or result is FAILED:  # a failed redaction must not reach viewers
                continue
            frame.time, frame.data = result
        kept.append(frame)
    return kept


def _time_and_data(result: Any) -> tuple[int, bytes] | None:
    if result is None:
        return None
    if not isinstance(result, api.Frame):
        raise TypeError(f"on_frame must return the frame or None, not {type(result).__name__}")
    data = result.data if type(result.data) is bytes else memoryview(result.data).tobytes()
    if len(data) > MAX_MEDIA_SIZE:
        raise ValueError(f"a frame's data may be {MAX_MEDIA_SIZE} bytes at most")
    return int(result.time), data
