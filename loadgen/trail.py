"""What viewers have already parsed, for those who get the same bytes after them.

A viewer stands at a Place, which is the whole state of its parser and checks. The first to read
some bytes there parses them and leaves a Step to the next Place. The others compare their bytes
with the Step's, all of them, and follow it.
"""

from collections import deque
from weakref import WeakValueDictionary

from loadgen.formats.base import Snapshot
from loadgen.marks import Mark, read_mark
from loadgen.messages import Gap

BUDGET, BUDGET_PER_STREAM = 16 << 20, 512 << 10
"""HLS viewers of one stream read the same segment seconds apart."""
OVERHEAD = 1500
"""Roughly what a Step and its Place hold besides the bytes."""
GLANCE = 56
"""The start of a frame up to the end of its mark, which tells it from the others."""

Expected = tuple[int, int, float, float]
"""The next audio and video numbers, and when the last frame of each was planned."""


class Place:
    __slots__ = ("__weakref__", "expected", "snapshot", "steps")

    def __init__(self, snapshot: Snapshot, expected: Expected) -> None:
        self.snapshot, self.expected = snapshot, expected
        self.steps: dict[int, Step] = {}
        """By their length, which is cheaper than hashing them."""

    def longest_step(self, data: bytes, at: int) -> Step | None:
        """Among those whose bytes come next in `data`."""
        for size in sorted(self.steps, reverse=True):
            if data.startswith(self.steps[size].data, at):
                return self.steps[size]
        return None


ALONE = Place((), (0, 0, 0, 0))
"""Where a viewer stands while it parses by itself. No Step starts here."""


class Step:
    """What one read held."""

    __slots__ = (
        "advance",
        "corrupt",
        "data",
        "frames",
        "gaps",
        "jumped",
        "place",
        "planned",
        "span",
    )

    def __init__(self, data: bytes, frames: int) -> None:
        self.data, self.frames, self.place = data, frames, ALONE
        self.gaps: list[Gap] = []
        self.corrupt = 0
        self.planned: list[float] = []
        self.advance = 0
        """How far it moves the media clock."""
        self.jumped = 0
        """How much of that held no media."""
        self.span = 0
        """How much older its first frame is than its newest."""

    @classmethod
    def joined(cls, data: bytes, steps: list[Step]) -> Step:
        whole, last = cls(data, 0), steps[-1]
        for step in steps:
            whole.span = whole.span + step.advance if whole.frames else step.span
            whole.frames += step.frames
            whole.advance += step.advance
            whole.planned += step.planned
        # Only the last can be unusual, since no other would have been remembered.
        whole.place, whole.jumped = last.place, last.jumped
        whole.gaps, whole.corrupt = last.gaps, last.corrupt
        return whole


class Trail:
    def __init__(self, streams: int = 1) -> None:
        self._budget = BUDGET + BUDGET_PER_STREAM * streams
        self._places: WeakValueDictionary[tuple[Snapshot, Expected], Place] = WeakValueDictionary()
        self._history: deque[tuple[Place, int, int]] = deque()
        self._held = 0
        self._frames: dict[bytes, tuple[bytes, Mark | None]] = {}
        self._frames_held = 0

    def place(self, snapshot: Snapshot, expected: Expected) -> Place:
        return self._places.setdefault((snapshot, expected), Place(snapshot, expected))

    def remember(self, start: Place, step: Step, unfinished: int) -> None:
        if not (size := len(step.data)):
            return
        start.steps[size] = step
        self._history.append((start, size, cost := size + unfinished + OVERHEAD))
        self._held += cost
        while self._held > self._budget:
            place, size, cost = self._history.popleft()
            place.steps.pop(size, None)
            self._held -= cost

    def mark_of(self, data: bytes) -> Mark | None:
        """Spares the checksum when only the headers differ between viewers."""
        known = self._frames.get(glance := data[:GLANCE])
        if known is None or known[0] != data:
            if self._frames_held > BUDGET // 2:
                self._frames.clear()
                self._frames_held = 0
            known = self._frames[glance] = data, read_mark(data)
            self._frames_held += len(data) + 4 * GLANCE
        return known[1]
