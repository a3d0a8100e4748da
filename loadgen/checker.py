"""Parses what one viewer reads, and checks each frame's number, checksum and time."""

from collections.abc import Callable

from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.media.headers import METADATA
from fanout.media.tags import Role, read_tag
from fanout.rtmp import amf
from loadgen.formats.base import Format
from loadgen.marks import DAMAGED, read_mark
from loadgen.messages import Gap
from loadgen.trail import ALONE, Expected, Place, Step, Trail

JUMP = 1000
"""A media clock that moves further than this in one frame has a gap."""
WRAP = 1 << 32


class Checker:
    __slots__ = (
        "format",
        "has_key",
        "has_video",
        "is_ours",
        "newest",
        "numbers",
        "on_frames",
        "since",
        "trail",
        "zero",
    )

    def __init__(self, format: Format, trail: Trail | None, is_ours: bool, since: float) -> None:
        self.format, self.trail, self.is_ours = format, trail, is_ours
        self.since = since
        """Frames planned before this come from the server's cache, and are not late."""
        self.has_key, self.has_video = False, True
        self.numbers = {AUDIO: 0, VIDEO: 0}
        """The next number on each track. 0 takes any."""
        self.newest = {AUDIO: 0.0, VIDEO: 0.0}
        """When each track's last frame was planned."""
        self.zero: int | None = None
        """The server's timestamp at which the viewer's media clock was zero."""
        self.on_frames: Callable[[list[Frame]], None] | None = None

    def read(self, data: bytes, place: Place, media: int, may_share: bool) -> Step:
        """Check `data` for a viewer at `place` whose media clock is at `media`.

        A viewer that is read late gets several Steps' bytes at once, and parses only what is left
        after them. Or falling behind would cost more, and so grow.

        Raises PeerError and StatusError.
        """
        steps, at = [], 0
        while self.zero is not None and (step := place.longest_step(data, at)):
            steps.append(step)
            place, media, at = step.place, media + step.advance, at + len(step.data)
        if not steps:
            return self._parse(data, place, media, may_share)
        self.format.pass_over(at)
        if at < len(data):
            steps.append(self._parse(data[at:], place, media, may_share))
        return Step.joined(data, steps)

    def _parse(self, data: bytes, place: Place, media: int, may_share: bool) -> Step:
        format, zero, numbers, newest = self.format, self.zero, self.numbers, self.newest
        if place is not ALONE:
            format.restore(place.snapshot, (zero or 0) + media)
            numbers[AUDIO], numbers[VIDEO], newest[AUDIO], newest[VIDEO] = place.expected
        frames = format.read(data)
        step = Step(data, len(frames))
        if frames:
            if not self.has_key:
                self._look_for_key(frames)
            self._check(frames, step, media)
            if self.on_frames is not None:
                self.on_frames(frames)
        if format.breaks and not any(numbers.values()):  # marks tell it better
            step.gaps = step.gaps or [Gap()]
        format.breaks = 0
        # A fault is booked to the viewer that parses it, so each has to meet it by itself.
        is_personal = format.is_personal or zero is None or zero != self.zero
        is_usual = not (is_personal or step.gaps or step.corrupt)
        if may_share and is_usual and self.trail and max(newest.values()) >= self.since:
            snapshot = format.snapshot((zero or 0) + media + step.advance)
            if snapshot is not None:
                step.place = self.trail.place(snapshot, self._expected())
                if place is not ALONE:
                    self.trail.remember(place, step, format.held)
        return step

    def newest_at(self, place: Place) -> dict[int, float]:
        """`newest` for a viewer that may have followed others to `place`."""
        if place is ALONE:
            return self.newest
        return {AUDIO: place.expected[2], VIDEO: place.expected[3]}

    def _expected(self) -> Expected:
        return self.numbers[AUDIO], self.numbers[VIDEO], self.newest[AUDIO], self.newest[VIDEO]

    def _look_for_key(self, frames: list[Frame]) -> None:
        self.has_video &= self.format.has_video
        for frame in frames:
            if frame.kind != DATA:
                role = read_tag(frame.kind, frame.data).role
                self.has_key |= role is Role.KEY or (role is Role.ORDINARY and not self.has_video)
            elif frame.data.startswith(METADATA):
                facts = amf.decode(frame.data)[-1]
                if isinstance(facts, dict) and facts.get("audiocodecid"):
                    self.has_video = bool(facts.get("videocodecid") or facts.get("width"))

    def _check(self, frames: list[Frame], step: Step, media: int) -> None:
        mark_of = self.trail.mark_of if self.trail else read_mark
        numbers, newest, since, zero = self.numbers, self.newest, self.since, self.zero
        latest, oldest = media, None
        for frame in frames:
            kind = frame.kind
            mark = None if kind == DATA else mark_of(frame.data)
            if mark is None:
                if kind == DATA or read_tag(kind, frame.data).role in (Role.HEADER, Role.SKIP):
                    step.frames -= 1
                    continue
                if self.is_ours or numbers[kind]:
                    mark = DAMAGED
            if mark is DAMAGED:
                step.corrupt += 1
                numbers[kind] += bool(numbers[kind])
            elif mark is not None:
                number, planned = mark
                # A lower number at a later time is a new run's, after the cached end of the last.
                is_new_run = number < numbers[kind] and planned > newest[kind]
                if number != numbers[kind] and numbers[kind] and not is_new_run:
                    step.gaps.append(Gap(kind, newest[kind], numbers[kind], number))
                numbers[kind], newest[kind] = number + 1, planned
                if planned >= since and self.is_ours:
                    step.planned.append(planned)
            if zero is None:
                zero = self.zero = frame.time - latest
            time = frame.time - zero
            if not -JUMP <= time - latest <= JUMP:
                jump = (time - latest + WRAP // 2) % WRAP - WRAP // 2
                if mark is None and abs(jump) > JUMP and self.has_key:
                    step.gaps.append(Gap(kind))
                # A pause is media time that has passed, and a clock that starts again is not.
                time = latest + max(0, jump)
                step.jumped += time - latest
                zero = self.zero = frame.time - time
            if time > latest:
                latest = time
            if oldest is None:
                oldest = time
        step.advance, step.span = latest - media, 0 if oldest is None else latest - oldest
