"""FLV, which is RTMP's messages under other headers, and so carries any codec."""

import struct
from collections.abc import Iterable

from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.packaging.lineup import Lineup
from fanout.rtmp import amf

TAG_HEADER = struct.Struct(">II3x")
CLAIMS = ("hasAudio", "hasVideo")


def file_header(lineup: Lineup) -> bytes:
    flags = 4 * (AUDIO in lineup.firsts) | (VIDEO in lineup.firsts)
    return b"FLV\1%c\0\0\0\x09\0\0\0\0" % flags


def pack_tags(frames: Iterable[Frame]) -> bytes:
    parts: list[bytes] = []
    for frame in frames:
        size, time = len(frame.data), frame.time
        header = TAG_HEADER.pack(frame.kind << 24 | size, (time & 0xFFFFFF) << 8 | time >> 24 & 255)
        parts += header, frame.data, (TAG_HEADER.size + size).to_bytes(4)
    return b"".join(parts)


def header_tags(lineup: Lineup) -> bytes:
    """At time zero, where players expect them."""
    tags = (Frame(tag.kind, 0, tag.data) for tag in lineup.headers if tag.kind in lineup.firsts)
    return pack_tags(tags)


def metadata_tag(lineup: Lineup) -> bytes:
    """Without the claims about tracks, which mpegts.js believes over the file's header."""
    data = next((header.data for header in lineup.headers if header.kind == DATA), b"")
    for claim in CLAIMS:
        for value in (True, False):
            data = data.replace(amf.encode(claim)[1:] + amf.encode(value), b"")
    return pack_tags([Frame(DATA, 0, data)]) if data else b""
