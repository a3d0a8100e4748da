"""MP4's boxes, and the tracks that an initialisation segment describes."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from fanout.errors import PeerError
from fanout.media.frame import AUDIO, VIDEO
from loadgen.formats import tags
from loadgen.formats.base import LARGEST

KINDS = {b"vide": VIDEO, b"soun": AUDIO}
ALIASES = {b"avc3": b"avc1", b"hev1": b"hvc1"}
CONFIGS = (b"avcC", b"hvcC", b"av1C", b"vpcC")
VIDEO_FIELDS, AUDIO_FIELDS = 78, 28
DESCRIPTOR_FIELDS = {3: 3, 4: 13}
"""How much comes before the next descriptor, on the way to AAC's configuration."""


class Track(NamedTuple):
    kind: int
    timescale: int
    header: bytes
    starts: tuple[bytes, bytes]
    """Of the tags for an ordinary frame and for a key frame."""
    defaults: tuple[int, int, int]
    """A sample's duration, size and flags."""


def spans(data: bytes, at: int = 0) -> Iterator[tuple[bytes, int, int, int]]:
    """The type, start, content's start and end of each box that is whole."""
    while at + 8 <= len(data):
        size, content = number(data, at), at + 8
        if size == 1:
            if (content := at + 16) > len(data):
                return
            size = number(data, at + 8, 8)
        if not content - at <= size <= LARGEST:
            raise PeerError("an MP4 box has an impossible size")
        if at + size > len(data):
            return
        yield data[at + 4 : at + 8], at, content, at + size
        at += size


def every(data: bytes, *wanted: bytes) -> list[bytes]:
    return [data[content:end] for type, _, content, end in spans(data) if type in wanted]


def find(data: bytes, *path: bytes) -> bytes:
    for type in path:
        if not (found := every(data, type)):
            raise PeerError(f"an MP4 {type.decode()} box is missing")
        data = found[0]
    return data


def number(data: bytes, at: int, size: int = 4) -> int:
    if at + size > len(data):
        raise PeerError("an MP4 box is cut short")
    return int.from_bytes(data[at : at + size])


@functools.lru_cache(64)
def tracks_of(moov: bytes) -> dict[int, Track]:
    defaults = {
        number(trex, 4): (number(trex, 12), number(trex, 16), number(trex, 20))
        for trex in every(find(moov, b"mvex"), b"trex")
    }
    tracks = {}
    for trak in every(moov, b"trak"):
        if kind := KINDS.get(find(trak, b"mdia", b"hdlr")[8:12]):
            id, timescale = _after_dates(find(trak, b"tkhd")), find(trak, b"mdia", b"mdhd")
            entry = find(trak, b"mdia", b"minf", b"stbl", b"stsd")[8:]
            header, starts = (_video if kind == VIDEO else _audio)(entry[4:8], entry[8:])
            usual = defaults.get(id, (0, 0, 0))
            tracks[id] = Track(kind, _after_dates(timescale) or 1, header, starts, usual)
    return tracks


def _after_dates(box: bytes) -> int:
    return number(box, 20 if number(box, 0, 1) else 12)


def _video(fourcc: bytes, entry: bytes) -> tuple[bytes, tuple[bytes, bytes]]:
    fourcc, config = ALIASES.get(fourcc, fourcc), b"".join(every(entry[VIDEO_FIELDS:], *CONFIGS))
    starts = tags.picture(fourcc, False), tags.picture(fourcc, True)
    return tags.video_header(fourcc) + config, starts


def _audio(fourcc: bytes, entry: bytes) -> tuple[bytes, tuple[bytes, bytes]]:
    esds, at = find(entry[AUDIO_FIELDS:], b"esds") if fourcc == b"mp4a" else b"", 4
    while at < len(esds):
        tag, at = esds[at], at + 1
        while number(esds, at, 1) & 0x80:
            at += 1
        size, at = esds[at], at + 1
        if tag == 5:
            return tags.AAC_HEADER + esds[at : at + size], (tags.AAC_FRAME,) * 2
        at += DESCRIPTOR_FIELDS.get(tag, size)
    return b"", (tags.OTHER_SOUND,) * 2
