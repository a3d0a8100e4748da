"""What an audio or video tag is for, in classic FLV and in Enhanced RTMP."""

import enum
from typing import NamedTuple

from fanout.media.frame import AUDIO, VIDEO
from fanout.media.tracks import read_tracks, split_tracks

AVC, HEVC, AAC, ENHANCED_AUDIO = 7, 12, 10, 9
KEY_FRAMES, COMMAND_FRAME = (1, 4), 5
SEQUENCE_START, CODED, SEQUENCE_END, CODED_NO_OFFSET, TRACK_INFO = range(5)
TS_SEQUENCE_START = 5
PACKET_TYPES = {
    AUDIO: (SEQUENCE_START, CODED, TRACK_INFO),
    VIDEO: (SEQUENCE_START, CODED, CODED_NO_OFFSET, TRACK_INFO, TS_SEQUENCE_START),
}
"""Those that viewers get. A sequence end is not one, since the publisher may be back."""

CLASSIC_VIDEO = {2: "h263", 3: "screen", 4: "vp6", 5: "vp6", 6: "screen", AVC: "h264", HEVC: "hevc"}
CLASSIC_AUDIO = {1: "adpcm", 2: "mp3", 7: "g711", 8: "g711", AAC: "aac", 11: "speex", 14: "mp3"}
FOURCC = {
    b"avc1": "h264",
    b"hvc1": "hevc",
    b"vvc1": "vvc",
    b"av01": "av1",
    b"vp08": "vp8",
    b"vp09": "vp9",
    b"mp4a": "aac",
    b"Opus": "opus",
    b"fLaC": "flac",
    b".mp3": "mp3",
    b"ac-3": "ac3",
    b"ec-3": "eac3",
}
LONGEST_EMPTY = 12
"""The length of a tag that holds one empty NAL unit."""


class Role(enum.Enum):
    ORDINARY = "ordinary"
    KEY = "key"
    HEADER = "header"
    """Needed to decode what follows, so kept for joiners."""
    SKIP = "skip"


class Tag(NamedTuple):
    role: Role
    codec: str = ""
    slot: tuple[int, int] = (0, 0)
    """A header replaces the earlier one in its slot: (track number, packet type).

    A tag with several tracks is described by its lowest.
    """
    prefix: int = 0
    """How many leading bytes decide the role. 0 if it takes more than a glance."""
    body: int = 0
    """Where a frame's coded data starts, for the codecs that have headers."""


SKIP = Tag(Role.SKIP)


def read_tag(kind: int, data: bytes) -> Tag:
    """Anything empty, cut short or meaningless to a viewer is SKIP."""
    try:
        return _video(data) if kind == VIDEO else _audio(data)
    except IndexError:
        return SKIP


def split_header(kind: int, data: bytes) -> list[tuple[Tag, bytes]]:
    """A header as one for each of its tracks, so that each can be replaced alone."""
    is_enhanced = data[0] & 0x80 if kind == VIDEO else data[0] >> 4 == ENHANCED_AUDIO
    parts = split_tracks(kind, data) if is_enhanced else [data]
    return [(tag, part) for part in parts if (tag := read_tag(kind, part)).role is Role.HEADER]


def _video(data: bytes) -> Tag:
    frame_type, low_bits = data[0] >> 4 & 7, data[0] & 15
    role = Role.KEY if frame_type in KEY_FRAMES else Role.ORDINARY
    if data[0] & 0x80:
        return _enhanced(VIDEO, data, role)
    if frame_type == COMMAND_FRAME or len(data) < 2:
        return SKIP
    codec = CLASSIC_VIDEO.get(low_bits, "other")
    if low_bits not in (AVC, HEVC):
        return Tag(role, codec, prefix=1)
    if data[1] > CODED or _is_blank(data, 5, len(data)):
        return SKIP
    return Tag(role if data[1] == CODED else Role.HEADER, codec, prefix=2, body=5)


def _audio(data: bytes) -> Tag:
    sound_format = data[0] >> 4
    if sound_format == ENHANCED_AUDIO:
        return _enhanced(AUDIO, data, Role.ORDINARY)
    codec = CLASSIC_AUDIO.get(sound_format, "other")
    if sound_format != AAC:
        return Tag(Role.ORDINARY, codec, prefix=1) if len(data) > 1 else SKIP
    if len(data) < 3 or data[1] > CODED:
        return SKIP
    return Tag(Role.ORDINARY if data[1] == CODED else Role.HEADER, codec, prefix=2, body=2)


def _enhanced(kind: int, data: bytes, role: Role) -> Tag:
    packet_type, tracks = read_tracks(kind, data)
    if packet_type not in PACKET_TYPES[kind]:
        return SKIP
    is_command = kind == VIDEO and data[0] >> 4 & 7 == COMMAND_FRAME
    if is_command and packet_type != TRACK_INFO:
        return SKIP
    for track in sorted(tracks):
        codec, body = FOURCC.get(track.fourcc, "other"), track.start
        has_nal_units = codec in ("h264", "hevc", "vvc")
        if has_nal_units and packet_type == CODED:
            body += 3
        if track.end <= body or (has_nal_units and _is_blank(data, body, track.end)):
            continue
        if packet_type in (CODED, CODED_NO_OFFSET):
            prefix = 5 if data[0] & 15 == packet_type else 0
            return Tag(role, codec, (track.number, CODED), prefix, body)
        # The two forms of sequence start replace each other.
        slot = TRACK_INFO if packet_type == TRACK_INFO else SEQUENCE_START
        return Tag(Role.HEADER, codec, (track.number, slot))
    return SKIP


def _is_blank(data: bytes, start: int, end: int) -> bool:
    """Nothing but NAL units of length zero."""
    return not any(data[start : min(start + 4, end)]) and data.count(0, start, end) == max(
        0, end - start
    )
