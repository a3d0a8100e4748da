"""Reads FLV."""

import struct

from fanout.errors import PeerError
from fanout.media.frame import DATA, Frame
from fanout.rtmp.payloads import TAG_HEADER, TAG_TRAILER, unwrap
from loadgen.formats.base import Format, Snapshot

FILE_HEADER, AUDIO_ONLY = 13, 4

_unpack_tag = struct.Struct(">II").unpack_from


class Flv(Format):
    def __init__(self) -> None:
        self._has_begun, self._unread = False, b""

    def read(self, data: bytes) -> list[Frame]:
        data, at, frames = self._unread + data, 0, list[Frame]()
        available = len(data)
        if not self._has_begun and available >= FILE_HEADER:
            if not data.startswith(b"FLV"):
                raise PeerError("the answer is not FLV")
            self._has_begun, self.has_video, at = True, data[4] != AUDIO_ONLY, FILE_HEADER
        while self._has_begun and (start := at + TAG_HEADER) <= available:
            first, stamp = _unpack_tag(data, at)
            kind, end = first >> 24, start + (first & 0xFFFFFF)
            if not 0 < kind <= DATA:
                raise PeerError("an FLV tag is of no known type")
            if end + TAG_TRAILER > available:
                break
            if int.from_bytes(data[end : end + TAG_TRAILER]) != end - at:
                raise PeerError("an FLV tag's two sizes differ")
            frames += unwrap(kind, stamp >> 8 | (stamp & 0xFF) << 24, data[start:end])
            at = end + TAG_TRAILER
        self._unread, self.held = data[at:], available - at
        return frames

    def snapshot(self, time: int) -> Snapshot:
        return "flv", time, self._unread

    def restore(self, snapshot: Snapshot, time: int) -> None:
        self._unread = snapshot[-1]
