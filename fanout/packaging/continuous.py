"""Packages a stream as one endless file, in batches that Writers deliver like any others."""

import time

from fanout.chunked import as_chunk
from fanout.feed.batch import Batch
from fanout.feed.messages import OffAir, Snapshot, Subscribe
from fanout.feed.reel import Reel
from fanout.kept import Kept
from fanout.media.frame import DATA, Frame
from fanout.packaging.lineup import ZERO, Lineup, Piece
from fanout.packaging.packager import Packager
from fanout.packaging.packers import PACKERS, Packer


class Continuous(Packager):
    _packer: Kept[Packer | None]
    _reel: Kept[Reel]
    _take: Kept[int]
    _number: Kept[int]
    _source: Kept[str] = ""

    def __init__(self, name: str, format: str) -> None:
        super().__init__(name, format)
        self._packer_type = PACKERS[format]
        self.writes = self._packer_type.writes
        self._packer = None
        self._reel, self._take, self._number = Reel(), 0, 0
        self._originals = Reel()
        """The stream's own batches since its last key frame."""

    def on_batch(self, batch: Batch) -> None:
        self._originals.add(batch)
        self._originals.trim(self._originals.end)
        super().on_batch(batch)

    def open_run(self, lineup: Lineup) -> str:
        self._packer = self._packer_type(lineup, self._packer)
        self._reel, self._take, self._number = Reel(), time.monotonic_ns(), 0
        self._source = lineup.source
        return self._packer.content_type

    def pack(self, piece: Piece | None) -> None:
        packer, reel, clock = self._packer, self._reel, self.runs.clock
        assert packer is not None
        for data, weight, starts in packer.pack(piece):
            parts = (packer.layout, as_chunk(packer.opening), as_chunk(packer.setup))
            headers = [Frame(DATA, 0, part) for part in parts] if starts else None
            self._number += 1
            data, now = as_chunk(data), time.monotonic()
            batch = Batch(
                self.feed, self._take, self._number, data, weight, {}, clock, headers, now
            )
            batch.source = self._source
            reel.add(batch)
            reel.trim(reel.end)
            self.subscribers.tell(batch)
        if clock > packer.last_time and piece is not None:
            self.runs.restart_at(ZERO)  # which ends it for those who are watching

    def snapshot_for(self, subscribe: Subscribe) -> Snapshot:
        if self.runs.clock < subscribe.clock <= self._packer_type.last_time:
            # Its viewers had an earlier packager, whose worker has died.
            self.carry_out(self.runs.restart_at(subscribe.clock))
            self._reel = Reel()
            for batch in self._originals.since_start():
                super().on_batch(batch)
        return Snapshot(self.feed, self._reel.since_start())

    def on_off_air(self, for_good: bool) -> None:
        self._reel, self._originals = Reel(), Reel()
        self.subscribers.tell(OffAir(self.feed, for_good))

    def bytes_held(self) -> int:
        return self._reel.size
