"""Turns an encoder's timestamps into one steady clock."""

from dataclasses import dataclass, field

from fanout.media.frame import AUDIO, DATA, VIDEO

USUAL_STEP = 200
"""A frame this close behind the previous one of its track needs no second look."""
JITTER = 100
"""A step back of up to this is flattened. A longer one is a jump."""
GAP = 1000
"""A step this far past the newest frame, and past the time spent waiting, is a jump."""
LONGEST_LEAD = 3000
"""How far ahead of the other an encoder may keep sending one track."""
SKEW = 10_000
"""How far apart an encoder may start its tracks."""


@dataclass(slots=True)
class Clock:
    """One track's time. Stream time is the encoder's plus `offset`."""

    offset: int = 0
    last: int = 0
    started: bool = False
    step: int = 20
    """The track's usual step, which stands in for a jump."""
    flattened_at: int = -GAP
    frames: int = 0
    lead: int = 0
    """The furthest that it has been seen ahead of the other track."""


@dataclass(slots=True)
class Timeline:
    """Both tracks share an offset, and so stay in sync.

    The first track to jump gets a new offset, and the other takes that same offset when it jumps
    too. Until then its stragglers keep the old one.
    """

    clocks: dict[int, Clock] = field(
        default_factory=lambda: {AUDIO: Clock(), VIDEO: Clock(step=40), DATA: Clock()}
    )

    @property
    def newest(self) -> int:
        audio, video = self.clocks[AUDIO], self.clocks[VIDEO]
        if audio.started and video.started:
            return max(audio.last, video.last)
        return audio.last if audio.started else video.last

    def place(self, kind: int, stamp: int, waited: int) -> tuple[int, int]:
        """The stream time of an audio or video frame, and its step from the previous one.

        `waited` is the real time since the previous frames came, in ms: a pause that really
        happened is no jump.
        """
        clock, other = self.clocks[kind], self.clocks[AUDIO + VIDEO - kind]
        if not clock.started:
            time = _near(stamp + other.offset, other.last)
            if not other.started or abs(time - other.last) > SKEW + waited:
                time = other.last
            clock.offset, clock.last, clock.started = time - stamp, time, True
            return time, 0
        newest, expected = self.newest, clock.last + clock.step
        offsets = (clock.offset, other.offset) if other.started else (clock.offset,)
        times = [_near(stamp + offset, expected) for offset in offsets]
        # A step back near the limit must get the same treatment on both tracks.
        earliest = clock.last - JITTER * (2 if newest - other.flattened_at < GAP else 1)
        due = max(newest, other.last + clock.lead) if other.started else newest
        believable = [time for time in times if earliest <= time <= due + GAP + waited]
        if believable:
            time = min(believable, key=lambda time: abs(time - expected))
            if time > expected + USUAL_STEP:  # it has paused, and may have missed the other's jump
                time = min(believable, key=lambda time: abs(time - newest))
        else:
            time = max(expected, newest)  # or the other track could not follow
        step = max(0, time - clock.last)
        if 0 < step <= USUAL_STEP:
            clock.step = step
        elif time < clock.last:
            clock.flattened_at = newest
        clock.offset, clock.last = time - stamp, clock.last + step
        if other.started:
            ahead = clock if clock.last > other.last else other
            ahead.lead = max(ahead.lead, min(abs(clock.last - other.last), LONGEST_LEAD))
        return clock.last, step

    def place_data(self, stamp: int) -> tuple[int, int]:
        """Data follows the media's clock and never moves it."""
        clock, newest = self.clocks[DATA], self.newest
        media = self.clocks[VIDEO if self.clocks[VIDEO].started else AUDIO]
        time = _near(stamp + media.offset, newest)
        if abs(time - newest) > GAP:
            time = newest
        step = max(0, time - clock.last)
        clock.last += step
        return clock.last, step


def _near(time: int, reference: int) -> int:
    """Timestamps are 32 bits and wrap: the reading of `time` closest to `reference`."""
    return reference + (time - reference + (1 << 31)) % (1 << 32) - (1 << 31)
