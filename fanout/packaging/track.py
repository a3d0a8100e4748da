"""Turns one track's frames into samples, with times that muxers and browsers accept."""

from dataclasses import dataclass

from msgspec import Struct

from fanout.media.frame import AUDIO, Frame
from fanout.media.payload import glance_at, payload_of
from fanout.media.tags import SEQUENCE_START, SKIP, Role, Tag

FRAME_ROLES = (Role.ORDINARY, Role.KEY)
DRIFT = 0.05
"""Seconds by which the count of samples may differ from the timestamps before those win."""


class Sample(Struct, gc=False):
    kind: int
    dts: int
    pts: int
    data: bytes
    is_key: bool
    starts: bool = False
    duration: int = 0


@dataclass(slots=True)
class Track:
    codec: str
    number: int
    rate: int
    """Its ticks in a second."""
    step: int
    header: bytes
    is_counted: bool = False
    is_stale: bool = False
    """A new codec header has come, which only the next run can use."""
    lead: int = 0
    """How much earlier frames are decoded, so that none is shown before that."""
    last: Sample | None = None
    """Held back until the next one tells its duration: browsers take a wrong one for a gap."""
    tag: Tag = SKIP
    usual: tuple[bytes, ...] = ()
    """Frames that begin like this have that `tag`, which spares most of them a closer look."""

    def sample_of(self, frame: Frame) -> Sample | None:
        if not frame.data.startswith(self.usual) and not self._takes(frame):
            return None
        data, offset = payload_of(frame, self.tag)
        rate, last = self.rate, self.last
        dts = frame.time * rate // 1000
        pts = dts + offset * rate // 1000 if offset else dts
        if self.is_counted and last is not None:
            # Safari pops if times are rounded to milliseconds.
            expected = last.dts + self.step
            if (drift := (dts - expected) / rate) < -DRIFT:
                return None
            if drift <= DRIFT:
                dts = pts = expected
        else:
            if dts - pts > self.lead:
                self.lead = min(dts - pts, rate // 2)
            dts -= self.lead
            if last is not None:
                if dts <= last.dts:
                    dts = last.dts + 1
                self.step = min(dts - last.dts, rate // 25)
        return Sample(frame.kind, dts, pts if pts > dts else dts, data, frame.kind == AUDIO)

    def _takes(self, frame: Frame) -> bool:
        tag = glance_at(frame)
        if tag.slot[0] != self.number:
            return False
        if tag.role not in FRAME_ROLES:
            if tag.role is Role.HEADER and tag.slot[1] == SEQUENCE_START:
                self.is_stale, self.usual = frame.data != self.header, ()
            return False
        if self.is_stale or tag.codec != self.codec:
            return False
        self.tag, self.usual = tag, (frame.data[: tag.prefix],) if tag.prefix else ()
        return True
