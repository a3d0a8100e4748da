"""Finds the tracks in an Enhanced RTMP tag, behind its ModEx and multitrack wrappers."""

from typing import NamedTuple

from fanout.media.frame import AUDIO, VIDEO

MOD_EX = 7
MULTITRACK = {AUDIO: 5, VIDEO: 6}
ONE_TRACK, MANY_TRACKS, MANY_CODECS = range(3)
MAX_MOD_EX, MAX_TRACKS = 16, 256


class Track(NamedTuple):
    number: int
    fourcc: bytes
    start: int
    end: int


def read_tracks(kind: int, data: bytes) -> tuple[int, list[Track]]:
    """The packet type, and no tracks if the tag is malformed. May raise IndexError instead."""
    packet_type, at = data[0] & 15, 1
    for _ in range(MAX_MOD_EX):
        if packet_type != MOD_EX:
            break
        size, at = data[at] + 1, at + 1
        if size == 256:
            size, at = int.from_bytes(data[at : at + 2]) + 1, at + 2
        packet_type, at = data[at + size] & 15, at + size + 1
    if packet_type != MULTITRACK[kind]:
        return packet_type, [Track(0, data[at : at + 4], at + 4, len(data))]
    layout, packet_type = divmod(data[at], 16)
    if layout == ONE_TRACK:
        return packet_type, [Track(data[at + 5], data[at + 1 : at + 5], at + 6, len(data))]
    return packet_type, _many_tracks(data, at + 1, layout) if layout <= MANY_CODECS else []


def split_tracks(kind: int, data: bytes) -> list[bytes]:
    """A well-formed tag as one tag for each track."""
    packet_type, tracks = read_tracks(kind, data)
    if len(tracks) == 1:
        return [data]
    opening = bytes([data[0] & 0xF0 | MULTITRACK[kind], ONE_TRACK << 4 | packet_type])
    return [
        b"%b%b%c%b" % (opening, fourcc, number, data[start:end])
        for number, fourcc, start, end in tracks
    ]


def _many_tracks(data: bytes, at: int, layout: int) -> list[Track]:
    tracks: list[Track] = []
    while at < len(data) and len(tracks) < MAX_TRACKS:
        if layout == MANY_CODECS or not tracks:
            fourcc, at = data[at : at + 4], at + 4
        end = at + 4 + int.from_bytes(data[at + 1 : at + 4])
        tracks.append(Track(data[at], fourcc, at + 4, end))
        at = end
    return tracks if at == len(data) else []
