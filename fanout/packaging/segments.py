"""A stream as fMP4 segments, which HLS serves and recordings are made of."""

from collections import deque

from msgspec import Struct

from actors import Ref

LISTED = 5
KEPT_SIZE = 64 << 20
FEWEST = 3


class Run(Struct, frozen=True, gc=False):
    """What the segments between two discontinuities have in common."""

    name: str
    """Random, so that no cache can take one run's files for another's."""
    number: int
    init: bytes
    codecs: str
    is_seamless: bool
    """Whether its publisher is that of the run before."""
    source: str = ""
    """As `Batch.source`."""


class Segment(Struct, gc=False):
    run: Run
    number: int
    data: bytes
    duration: float
    began_at: float
    """In Unix time."""
    starts: bool
    """Whether it opens with a key frame. Only the rest of a huge key frame interval does not."""
    target: int
    """The longest duration so far, in whole seconds."""
    listed: int = 0
    """How many are listed while it is the newest. The first Window that takes it decides."""


class Segments(Struct):
    """The snapshot of this feed, and what it sends when it ends."""

    recent: list[Segment]
    has_ended: bool = False
    refusal: str = ""
    """Why MP4 cannot carry the stream."""


class Bequest(Struct):
    """What a subscriber has from a segmenter that has died, for its successor to carry on from."""

    recent: list[Segment]


class Leave(Struct):
    """Unsubscribes. The subscriber gets the unfinished segment as far as it goes, then `Left`."""

    subscriber: Ref


class Left(Struct):
    pass


class Window(deque[Segment]):
    """The segments that are listed, and before them those that a player may still ask for."""

    def add(self, segment: Segment) -> None:
        if self and segment.number != self[-1].number + 1:
            self.clear()
        most = self.listed_count() + 1  # a longer target must not bring back what has left the list
        self.append(segment)
        segment.listed = segment.listed or min(most, self._enough())
        keep = 2 * self.listed_count() + 1
        while len(self) > keep or (len(self) > FEWEST and self.size() > KEPT_SIZE):
            self.popleft()

    def keep_listed_only(self) -> None:
        for _ in range(len(self) - self.listed_count()):
            self.popleft()

    def get_listed(self) -> list[Segment]:
        return list(self)[-self.listed_count() :]

    def listed_count(self) -> int:
        return min(len(self), self[-1].listed) if self else 0

    def _enough(self) -> int:
        """Enough for three target durations, as players start that far back."""
        seconds = 0.0
        for count, segment in enumerate(reversed(self), 1):
            seconds += segment.duration
            if count >= LISTED and seconds >= 3 * self[-1].target:
                return count
        return len(self)

    def size(self) -> int:
        return sum(len(segment.data) for segment in self)
