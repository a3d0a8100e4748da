"""Lets video go on, without a key frame, after a pause in which the sound has played alone.

A still screen may send no picture for minutes. The next one needs those since its key frame, so
they are repeated in a flash.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from fanout.feed.batch import Batch
from fanout.feed.reel import Reel
from fanout.media.frame import VIDEO, Frame
from fanout.media.payload import is_header

LONGEST_FLASH = 100


@dataclass(slots=True)
class Recall:
    _pictures: Reel = field(default_factory=Reel)
    _paused_under: list[Frame] | None = None
    """The headers in force, while viewers start at sound."""

    def add(self, batch: Batch, frames: list[Frame]) -> Batch:
        """One that ends a pause comes back as a start, with the repeats put before `frames`."""
        if batch.headers is not None and frames[0].kind == VIDEO:
            self._pictures, self._paused_under = Reel(), None
            self._pictures.add(batch)
            return batch
        if batch.headers is not None:
            self._paused_under = batch.headers
        if VIDEO not in batch.times or self._pictures.start is None:
            return batch
        if (headers := self._paused_under) is None:
            self._pictures.add(batch)
        elif times := [one.time for one in frames if one.kind == VIDEO and not is_header(one)]:
            self._paused_under, frames[:0] = None, self._repeats_before(times[0])
            self._pictures.add(replace(batch, headers=None))
            return replace(batch, headers=headers)
        return batch

    def _repeats_before(self, time: int) -> list[Frame]:
        batches = self._pictures.since_start()
        repeats = [frame for batch in batches for frame in batch.unpack() if frame.kind == VIDEO]
        span = min(len(repeats), LONGEST_FLASH)
        for at, frame in enumerate(repeats):
            frame.time = time - span + span * at // len(repeats)
        return repeats
