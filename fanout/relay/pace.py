"""Puts a source's packets on a steady clock, and holds them until they are due."""

import time
from dataclasses import dataclass
from typing import Any

JUMP, STEP_BACK = 5.0, 0.5
SKEW = 60.0
"""How far apart the tracks may begin. B-frames put a slide show's pictures well ahead."""
PADDING = 0.1
"""How much longer than its picture an encoder may make a file's sound."""


@dataclass
class Track:
    """Its times in this pass."""

    first: float
    last: float
    end: float


class Pace:
    """One steady clock in seconds, over jumps and over the passes of a loop."""

    def __init__(self) -> None:
        self.tracks: dict[str, Track] = {}
        self._start, self._offset, self._sound_end = SKEW, 0.0, 0.0
        self._due = 0.0
        self._real_zero: float | None = None

    def end_pass(self) -> None:
        """The next follows the longest track without a gap, but for the sound's padding."""
        spans = {kind: track.end - track.first for kind, track in self.tracks.items()}
        video, longest = spans.get("video", 0), max(spans.values())
        self._start += video if video and longest < video + PADDING else longest
        self.tracks = {}

    def retime(self, packet: Any) -> Any:
        if not packet.size:
            return packet
        unit, track = packet.time_base, self.tracks.get(packet.stream.type)
        dts = self._missing_dts(packet, track) if packet.dts is None else packet.dts
        at = float(dts * unit)
        if not self.tracks:
            self._offset = self._start - at
        elif self._is_jump(at + self._offset, track):
            self._offset = max(one.end for one in self.tracks.values()) - at
        shift, at = round(self._offset / unit), at + self._offset
        packet.dts, packet.pts = dts + shift, (dts if packet.pts is None else packet.pts) + shift
        length = float(packet.duration * unit) if packet.duration else 0.0
        length = length or (at - track.last if track else 0.0)
        self.tracks[packet.stream.type] = Track(track.first if track else at, at, at + length)
        return packet

    def place_sound(self, at: float, length: float) -> float | None:
        """Back to back, since many players count samples. None if there is no room for it."""
        if at < self._sound_end - length:
            return None
        at = self._sound_end if at < self._sound_end + length else at
        self._sound_end = at + length
        return at

    def _is_jump(self, at: float, track: Track | None) -> bool:
        newest = max(one.last for one in self.tracks.values())
        if track is None:
            return abs(at - newest) > SKEW
        return not track.last - STEP_BACK < at < max(newest, track.end) + JUMP

    def _missing_dts(self, packet: Any, track: Track | None) -> int:
        """As at the start of Matroska with B-frames, and of RTSP."""
        if track is None:
            depth = getattr(packet.stream.codec_context, "reorder_depth", 0)
            return int((packet.pts or 0) - depth * (packet.duration or 0))
        dts: int = round((track.end - self._offset) / packet.time_base)
        return dts if packet.pts is None else min(dts, packet.pts)

    def wait_for(self, packet: Any) -> None:
        due = self._due = max(self._due, float(packet.dts * packet.time_base))
        now = time.monotonic()
        if self._real_zero is None or now > self._real_zero + due + JUMP:
            self._real_zero = now - due
        time.sleep(max(0, self._real_zero + due - now))
