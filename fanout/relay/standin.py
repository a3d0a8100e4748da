"""Brings a stream the batches of its fallback."""

import time

from msgspec import structs

from actors import Ref, handles
from fanout.feed.batch import Batch
from fanout.feed.follower import BatchFollower
from fanout.feed.messages import Borrowed, OffAir
from fanout.relay.saved import SavedRelay
from fanout.relay.status import Status


class StandIn(BatchFollower):
    kind = "fallback"
    mailbox_limit = 20_000

    def __init__(self, stream: Ref, name: str, fallback: str) -> None:
        super().__init__(name, fallback)
        self.status = Status(self.kind, name, fallback)
        self._stream, self._their_take, self._take = stream, 0, 0
        self._number = 0

    def save(self) -> SavedRelay:
        return SavedRelay(numbers=(self._their_take, self._take, self._number))

    def resume(self, saved: SavedRelay) -> None:
        self._their_take, self._take, self._number = saved.numbers
        self.status.state = "up" if self._their_take else "connecting"

    def on_lost(self) -> None:
        self._off_air(OffAir(self.name))

    def on_batch(self, batch: Batch) -> None:
        if batch.take != self._their_take:
            if batch.headers is None:
                return
            # A take of its own, so that viewers who have seen these batches before start afresh.
            self._their_take, self._take = batch.take, time.monotonic_ns()
            self.status.succeed()
        elif batch.number <= self._number:
            return
        self._number = batch.number
        source, now = batch.source or batch.stream, time.monotonic()
        ours = structs.replace(batch, stream=self.name, take=self._take, made_at=now, source=source)
        self._stream.tell(Borrowed(self.ref, ours))

    @handles(OffAir)
    def _off_air(self, _: OffAir) -> None:
        self.status.fail("it is off air")
        self._their_take = 0
        self._stream.tell(Borrowed(self.ref, None))
