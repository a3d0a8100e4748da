"""The base of the actors that live on one feed."""

from msgspec.structs import replace

from actors import Actor, Down, Ref, handles
from fanout.feed.batch import Batch
from fanout.feed.messages import LOCATOR, Find, Found, Snapshot, Subscribe

RETRY_AFTER = 0.25


class Retry:
    pass


class Follower(Actor):
    """It subscribes wherever the feed lives, and again if that actor or its worker ends.

    A subclass handles the feed's messages, and sets `is_subscribed` when the snapshot comes.
    """

    is_patient = False

    def __init__(self, name: str, feed: str) -> None:
        super().__init__(name)
        self.source: Ref | None = None
        self.is_subscribed = False
        self._feed, self._demand = feed, Subscribe(self.ref, 0, 0, is_patient=self.is_patient)
        self._retry = self.after(RETRY_AFTER, Retry())
        self.mailbox.signal(Retry())

    @property
    def is_settled(self) -> bool:
        """Whether an upgrade may take place now."""
        return self.is_subscribed

    def on_found(self, source: Ref) -> None:
        """It is about to subscribe there."""

    def on_lost(self) -> None:
        """The feed has ended without a word. A new snapshot will follow."""

    def demand(self, viewers: int, writes: int) -> None:
        """Tell the feed of the audience behind this actor, and of what each batch costs."""
        if (demand := replace(self._demand, viewers=viewers, writes=writes)) != self._demand:
            self._demand = demand
            if self.source is not None:
                self.source.tell(demand)

    def on_down(self, down: Down) -> None:
        if down.ref == self.source:
            self.source, self.is_subscribed = None, False
            self._retry.arm()
            self.on_lost()

    @handles(Retry)
    def _look_for_feed(self, _: Retry) -> None:
        if self.source is None:
            LOCATOR.tell(Find(self._feed, self.ref))
        elif not self.is_subscribed:
            self.source.tell(self._demand)
        else:
            return
        self._retry.arm()

    @handles(Found)
    def _subscribe_to(self, found: Found) -> None:
        if self.source is None and found.stream is not None:
            self.source = found.stream
            self.monitor(found.stream)
            self.on_found(found.stream)
            found.stream.tell(self._demand)


class BatchFollower(Follower):
    """It takes the snapshot's batches like those that come after."""

    @handles(Batch)
    def on_batch(self, batch: Batch) -> None:
        raise NotImplementedError

    @handles(Snapshot)
    def on_snapshot(self, snapshot: Snapshot) -> None:
        self.is_subscribed = True
        for batch in snapshot.batches:
            self.on_batch(batch)
