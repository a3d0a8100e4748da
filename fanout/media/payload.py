"""The coded data inside an audio or video tag."""

from fanout.media.frame import AUDIO, VIDEO, Frame
from fanout.media.tags import ENHANCED_AUDIO, FOURCC, Role, Tag, read_tag
from fanout.media.tracks import read_tracks

CLASSIC_BODY, ENHANCED_BODY = 5, 8
"""Where a picture's data starts, if its composition time comes before."""
_by_opening: dict[int, dict[bytes, Tag]] = {AUDIO: {}, VIDEO: {}}


def glance_at(frame: Frame) -> Tag:
    """`read_tag` for a frame that a Stream has passed on, and that is therefore not empty."""
    known, data = _by_opening[frame.kind], frame.data
    if (tag := known.get(data[:2]) or known.get(data[:5])) is None:
        tag = read_tag(frame.kind, data)
        if 0 < tag.prefix <= 2:
            known[data[:2]] = tag
        elif tag.prefix and data[1:5] in FOURCC:  # made-up ones would fill the table
            known[data[:5]] = tag
    return tag


def payload_of(frame: Frame, tag: Tag) -> tuple[bytes, int]:
    """That of the track which `tag` describes, and how many ms after its time it is shown."""
    data, start, end = frame.data, tag.body or 1, None
    if frame.kind == VIDEO:
        is_enhanced = data[0] >= 0x80
        has_offset = start == (ENHANCED_BODY if is_enhanced else CLASSIC_BODY)
    else:
        is_enhanced, has_offset = data[0] >> 4 == ENHANCED_AUDIO, False
    if is_enhanced and not tag.prefix:
        track = next(t for t in read_tracks(frame.kind, data)[1] if t.number == tag.slot[0])
        end, has_offset = track.end, start > track.start
    offset = int.from_bytes(data[start - 3 : start], signed=True) if has_offset else 0
    return data[start:end], offset


def is_header(frame: Frame) -> bool:
    return read_tag(frame.kind, frame.data).role is Role.HEADER
