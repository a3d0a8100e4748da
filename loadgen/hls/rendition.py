"""One media playlist, and a player's progress through it."""

from collections import deque

from loadgen.checker import Checker
from loadgen.hls.fetcher import Url
from loadgen.hls.playlist import Media, Segment
from loadgen.trail import ALONE, Step

HOLD_BACK = 3
"""A player starts this many target durations from the end."""


class Rendition:
    def __init__(self, url: Url) -> None:
        self.url, self.poll_at = url, 0.0
        self.playlist: Media | None = None
        self.queue: deque[Segment] = deque()
        self.next_sequence: int | None = None
        self.start_delay = 0
        """By how much its first playlist fell short of the hold-back."""
        self.init_uri, self.init = "", b""
        """`init` waits here for the segment that needs it."""
        self.buffered = 0
        self.checker: Checker | None = None
        self.place, self._clock = ALONE, 0

    def update(self, playlist: Media, asked_at: float) -> None:
        target, segments = playlist.target_duration, playlist.segments
        has_changed, self.playlist = playlist != self.playlist and bool(segments), playlist
        self.poll_at = asked_at + (target if has_changed else target / 2)
        if self.next_sequence is None:
            self.start_delay = HOLD_BACK * target
            for segment in reversed(segments):
                if self.start_delay:
                    self.next_sequence = segment.sequence
                    self.start_delay = max(0, self.start_delay - segment.duration)
        self.queue = deque(each for each in segments if each.sequence >= (self.next_sequence or 0))

    def pass_segment(self) -> Segment:
        segment = self.queue.popleft()
        self.next_sequence = segment.sequence + 1
        return segment

    def check(self, checker: Checker, segment: Segment, body: bytes, may_share: bool) -> Step:
        data, self.init = self.init + body, b""
        step = self.place.steps.get(len(data))
        if segment.is_discontinuous:
            checker.zero = step = None  # so its clock may start anywhere
        if step is None or step.data != data:
            step = checker.read(data, self.place, self._clock, may_share)
        self.place, self._clock = step.place, self._clock + step.advance
        self.buffered += segment.duration
        return step
