"""Bounds what waits for the disk, for each stream and for the worker."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from fanout.recording.disk import Disk
from fanout.settings import Settings

if TYPE_CHECKING:
    from fanout.recording.filer import Filer

STREAM_SHARE = 1 / 4


class Loss(NamedTuple):
    stream: str
    cause: str
    at: float


class Queues:
    """What the Filers of one worker share."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.disk = settings, Disk()
        self.filers: set[Filer] = set()
        self.last_loss: Loss | None = None
        self._total = 0
        self._by_stream: Counter[str] = Counter()

    def reserve(self, stream: str, size: int) -> bool:
        limit, held = self.settings.record_buffer << 20, self._by_stream[stream]
        if (self._total and self._total + size > limit) or held >= limit * STREAM_SHARE:
            return False
        self._total += size
        self._by_stream[stream] += size
        return True

    def release(self, stream: str, size: int) -> None:
        self._total -= size
        self._by_stream[stream] -= size
        if not self._by_stream[stream]:
            del self._by_stream[stream]
