"""Reads playlists, as RFC 8216 defines them."""

import functools
import re
from typing import NamedTuple

from fanout.errors import PeerError

ATTRIBUTE = re.compile(r'([A-Z0-9-]+)=(?:"([^"]*)"|([^,]*))')
LONGEST = 3_600_000


class Segment(NamedTuple):
    sequence: int
    uri: str
    duration: int
    """In ms, as are all times here."""
    init: str
    """The URI of its initialisation segment. MPEG-TS has none."""
    is_discontinuous: bool


class Media(NamedTuple):
    target_duration: int
    segments: list[Segment]
    has_ended: bool


class Multivariant(NamedTuple):
    uris: list[str]
    """The first variant, and its audio if that comes apart."""


@functools.lru_cache(1024)
def parse(text: bytes) -> Media | Multivariant:
    """Raises PeerError."""
    lines = [line for line in map(str.strip, text.decode(errors="replace").splitlines()) if line]
    if lines[:1] != ["#EXTM3U"]:
        raise PeerError("the answer is not a playlist")
    try:
        return _multivariant(lines) if b"#EXT-X-STREAM-INF:" in text else _media(lines)
    except ValueError, OverflowError, KeyError, StopIteration:
        raise PeerError("a playlist is malformed") from None


def _attributes(text: str) -> dict[str, str]:
    return {name: quoted or plain for name, quoted, plain in ATTRIBUTE.findall(text)}


def _multivariant(lines: list[str]) -> Multivariant:
    at = next(at for at, line in enumerate(lines) if line.startswith("#EXT-X-STREAM-INF:"))
    variant = next(line for line in lines[at:] if not line.startswith("#"))
    wanted = "AUDIO", _attributes(lines[at]).get("AUDIO")
    renditions = [_attributes(line) for line in lines if line.startswith("#EXT-X-MEDIA:")]
    sounds = [found for found in renditions if (found["TYPE"], found["GROUP-ID"]) == wanted]
    sound = min(sounds, key=lambda found: found.get("DEFAULT") != "YES", default={}).get("URI")
    return Multivariant([variant, sound] if sound and sound != variant else [variant])


def _media(lines: list[str]) -> Media:
    target = sequence = duration = 0
    init, is_discontinuous, is_missing, segments = "", False, False, []
    for line in lines:
        tag, _, value = line.partition(":")
        if not line.startswith("#"):
            if not is_missing:
                segments.append(Segment(sequence, line, duration, init, is_discontinuous))
            sequence, is_discontinuous, is_missing = sequence + 1, False, False
        elif tag == "#EXTINF":
            duration = min(max(1, round(float(value.partition(",")[0]) * 1000)), LONGEST)
        elif tag == "#EXT-X-TARGETDURATION":
            target = min(max(1, int(value)) * 1000, LONGEST)
        elif tag == "#EXT-X-MEDIA-SEQUENCE":
            sequence = int(value)
        elif tag == "#EXT-X-MAP":
            init = _attributes(value)["URI"]
        elif tag == "#EXT-X-DISCONTINUITY":
            is_discontinuous = True
        elif tag == "#EXT-X-GAP":
            is_missing = True
        elif tag == "#EXT-X-BYTERANGE" or (tag == "#EXT-X-KEY" and "METHOD=NONE" not in value):
            raise PeerError(f"loadgen cannot play a playlist with {tag[1:]}")
    if not target or not all(segment.duration for segment in segments):
        raise ValueError
    return Media(target, segments, "#EXT-X-ENDLIST" in lines)
