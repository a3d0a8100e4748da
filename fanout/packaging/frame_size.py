"""Refuses video whose declared frame size is too large to decode in a worker."""

import contextlib
from typing import cast

import av

from fanout.media.frame import VIDEO
from fanout.media.payload import CLASSIC_BODY, payload_of
from fanout.media.tags import SEQUENCE_START, read_tag
from fanout.media.tracks import read_tracks
from fanout.packaging.lineup import Lineup

MAX_PIXELS = 8192 * 4352
"""The limit of level 6.2. A header of a few bytes can declare a frame that takes 700 MB."""


def check_frame_size(lineup: Lineup) -> None:
    """Raises ValueError if the first H.264 or HEVC frame has more than MAX_PIXELS."""
    frame = lineup.firsts.get(VIDEO)
    if frame is None or (tag := read_tag(VIDEO, frame.data)).codec not in ("h264", "hevc"):
        return
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(tag.codec, "r"))
    decoder.options = {"max_pixels": "1"}  # it parses the size, and then allocates no frame
    decoder.thread_count = 1
    for data in (header.data for header in lineup.headers if header.kind == VIDEO):
        if read_tag(VIDEO, data).slot == (tag.slot[0], SEQUENCE_START):
            start = read_tracks(VIDEO, data)[1][0].start if data[0] & 0x80 else CLASSIC_BODY
            decoder.extradata = data[start:]
    with contextlib.suppress(av.FFmpegError):
        decoder.decode(av.Packet(payload_of(frame, tag)[0]))
    if decoder.width * decoder.height > MAX_PIXELS:
        raise ValueError(f"{decoder.width}x{decoder.height} exceeds {MAX_PIXELS} pixels")
