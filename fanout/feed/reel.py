"""The recent batches of a stream, which all its viewers read from."""

from bisect import bisect_left
from operator import attrgetter

from fanout.feed.batch import Batch
from fanout.kept import Kept

SIZE_LIMIT = 64 << 20
BATCH_LIMIT = 10_000
"""Past either limit the oldest batches go, and joiners may have to wait for a key frame."""


class Reel:
    """Positions count batches from the first one ever added, so trimming moves none."""

    __slots__ = ("batches", "end", "first", "size", "start", "total_size")
    batches: Kept[list[Batch]]
    first: Kept[int]
    end: Kept[int]
    size: Kept[int]
    total_size: Kept[int]
    start: Kept[int | None]

    def __init__(self) -> None:
        self.batches = []
        self.first = self.end = self.size = self.total_size = 0
        self.start = None
        """Where a joiner begins: the newest key frame."""

    def add(self, batch: Batch) -> None:
        if batch.headers is not None:
            self.start = self.end
        self.batches.append(batch)
        self.end += 1
        self.size += (size := len(batch.chunks))
        self.total_size += size
        if self.size > SIZE_LIMIT or self.end - self.first > BATCH_LIMIT:
            self._drop((len(self.batches) + 2) // 4)  # never the only one

    def between(self, position: int, end: int) -> list[Batch]:
        return self.batches[position - self.first : end - self.first]

    def since_start(self) -> list[Batch]:
        return [] if self.start is None else self.between(self.start, self.end)

    def trim(self, keep_from: int, made_since: float | None = None) -> None:
        """Drop what lies before `keep_from` and the newest key frame, unless made recently."""
        if self.start is not None:
            keep_from = min(keep_from, self.start)
        count = keep_from - self.first
        if count > 0 and made_since is not None:
            count = bisect_left(self.batches, made_since, hi=count, key=attrgetter("made_at"))
        if count > 0:
            self._drop(count)

    def _drop(self, count: int) -> None:
        del self.batches[:count]
        self.size = sum([len(batch.chunks) for batch in self.batches])
        self.first += count
        if self.start is not None and self.start < self.first:
            self.start = None
