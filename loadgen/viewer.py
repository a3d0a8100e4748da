"""What every simulated viewer has: a seat, and the buffer of the player that it stands for."""

import math
from abc import ABC, abstractmethod

from loadgen.messages import Bins, Call, Counts, Habit, Seat, Watch, count
from loadgen.trail import Step

CATCHING_UP = 250
"""For this long after joining, a viewer may still be getting the server's cache."""
KEY_PATIENCE = 4
"""A viewer that gets media waits this many timeouts for a key frame."""
TIMERS_PER_TURN = 8
"""Or a process that is short of CPU would never get to its sockets."""
SLOW_SPEED, SLOW_INTERVAL = 0.5, 100


class Viewer(ABC):
    __slots__ = (
        "buffer",
        "dialled",
        "dry_since",
        "habit",
        "is_impaired",
        "joined_at",
        "least_lag",
        "media",
        "most_lag",
        "refilled_at",
        "seat",
        "target",
    )

    def __init__(self, job: Watch, seat: Seat, now: float) -> None:
        self.seat, self.habit, self.target = seat, seat.habit, job.targets[seat.target]
        self.is_impaired = self.habit in (Habit.SLOW, Habit.FROZEN)
        self.dialled, self.joined_at = now, math.inf
        self.buffer = job.buffer
        self.media = 0
        """How many ms of media have come. The time less this is the viewer's lag."""
        self.least_lag = math.inf
        self.most_lag = math.inf
        """The lag at which the player's buffer is empty. Minus infinity while it refills."""
        self.dry_since, self.refilled_at = 0.0, 0.0

    @abstractmethod
    def dial(self) -> None:
        """Raises OSError."""

    @abstractmethod
    def review(self, now: float) -> None:
        """Do what is due about twice a second. Raises the FAULTS."""

    @abstractmethod
    def newest(self) -> dict[int, float]:
        """When the last frame that came on each track was planned."""

    @abstractmethod
    def calls(self) -> list[Call]:
        """Its latest connections."""

    @abstractmethod
    def close(self) -> None: ...

    def rebuffer(self, now: float, advance: int, counts: Counts) -> None:
        """The picture stands still until the buffer is full again."""
        if now - self.joined_at <= CATCHING_UP:
            return
        if self.most_lag > -math.inf:
            counts.rebuffers += 1
            self.dry_since, self.refilled_at = self.most_lag + self.media, self.media + self.buffer
            self.most_lag = -math.inf
        counts.rebuffer_ms += max(0, now - self.dry_since)
        self.dry_since = now
        if self.media + advance >= self.refilled_at:
            self.most_lag = now - (self.refilled_at - self.buffer)

    def time_by_media_clock(self, now: float, step: Step, delays: Bins) -> None:
        """For someone else's stream, whose frames do not say when they were sent."""
        if (lag := now - self.media) < self.least_lag:
            self.least_lag = lag
        if now - self.joined_at > CATCHING_UP:
            count(delays, lag + step.span - self.least_lag, step.frames)
