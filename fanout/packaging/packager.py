"""The base of the actors that turn a stream into one format, for as long as someone wants it."""

import logging
from time import monotonic

from msgspec import Struct

from actors import Down, Ref, handles
from fanout.feed.batch import Batch
from fanout.feed.follower import BatchFollower
from fanout.feed.formats import feed_of
from fanout.feed.messages import OffAir, Subscribe, Unsubscribe
from fanout.feed.subscribers import Subscribers
from fanout.kept import Kept
from fanout.packaging.codecs import CodecError
from fanout.packaging.lineup import DEADLINE, Event, Lineup, Piece, Runs

log = logging.getLogger("fanout")
UNUSED_LIFETIME = 3.0
PROBE_BURST, PROBE_CPU_SHARE = 0.5, 0.1
"""Each change of codec headers decodes a frame, in a thread that all streams share. One Packager
may spend PROBE_BURST CPU seconds on that at once, and then PROBE_CPU_SHARE of a core."""
OVER_PROBE_LIMIT = (
    "the stream's codec headers change too often: "
    f"decoding them takes over {PROBE_CPU_SHARE:.0%} of a core"
)


class Describe(Struct):
    """`reply_to` gets one `Described`, once the stream's tracks are known."""

    reply_to: Ref


class Described(Struct):
    content_type: str = ""
    refusal: str = ""
    """Why the format cannot carry the stream."""
    source: str = ""
    """As `Batch.source`."""


class Decide:
    pass


class CheckUse:
    pass


class Packager(BatchFollower):
    kind = "packager"
    mailbox_limit = 20_000
    writes = 0
    """What a batch costs it, in socket writes."""
    runs: Kept[Runs]
    description: Kept[Described | None]

    def __init__(self, name: str, format: str) -> None:
        super().__init__(f"{name} as {format}", name)
        self.feed, self.runs, self.subscribers = feed_of(name, format), Runs(), Subscribers(self)
        self.description = None
        self._curious: set[Ref] = set()
        self._probes_paid_until = 0.0
        self._deadline = self.after(DEADLINE / 1000, Decide())
        self._use_check = self.after(UNUSED_LIFETIME, CheckUse())

    def open_run(self, lineup: Lineup) -> str:
        """Returns the content type. This and `pack` may raise CodecError."""
        raise NotImplementedError

    def pack(self, piece: Piece | None) -> None:
        """None closes the run."""
        raise NotImplementedError

    def snapshot_for(self, subscribe: Subscribe) -> object:
        raise NotImplementedError

    def on_off_air(self, for_good: bool) -> None:
        raise NotImplementedError

    def catch_up(self) -> None:
        """Take the batches that were put off."""

    def on_lost(self) -> None:
        self._off_air(OffAir(self.feed))

    def on_down(self, down: Down) -> None:
        if down.ref == self.source:
            super().on_down(down)
        else:
            self._unsubscribe(Unsubscribe(down.ref))

    def carry_out(self, events: list[Event]) -> None:
        for event in events:
            try:
                if isinstance(event, Lineup):
                    self._describe_as(
                        Described(self._open_run_within_limit(event), source=event.source)
                    )
                elif self.description is not None and not self.description.refusal:
                    self.pack(event)
            except CodecError as error:
                log.warning("cannot serve %s: %s", self.name, error)
                self._describe_as(Described(refusal=str(error)))
                self.on_off_air(for_good=True)
            if event is None:
                self.description = None

    def on_batch(self, batch: Batch) -> None:
        if batch.headers is not None and self.description is not None:
            is_limited = self.description.refusal == OVER_PROBE_LIMIT
            if is_limited and not self._is_over_probe_limit():
                self.carry_out(self.runs.close())  # so that this key frame opens a new run
        self.carry_out(self.runs.add(batch))
        if len(self.runs.held) == 1:
            self._deadline.cancel()
            self._deadline.arm()

    @handles(Decide)
    def _decide(self, _: Decide) -> None:
        self.carry_out(self.runs.decide())

    @handles(OffAir)
    def _off_air(self, message: OffAir) -> None:
        self.catch_up()
        self.carry_out(self.runs.close())
        self.on_off_air(message.for_good)

    @handles(Describe)
    def _describe(self, question: Describe) -> None:
        if self.description is not None:
            question.reply_to.tell(self.description)
        else:
            self._curious.add(question.reply_to)
            self.monitor(question.reply_to)

    @handles(Subscribe)
    def _subscribe(self, subscribe: Subscribe) -> None:
        is_new = subscribe.subscriber not in self.subscribers
        self.subscribers.add(subscribe, self.snapshot_for(subscribe) if is_new else None)
        self.demand(self.subscribers.viewers, self.subscribers.writes + self.writes)

    @handles(Unsubscribe)
    def _unsubscribe(self, message: Unsubscribe) -> None:
        self._curious.discard(message.subscriber)
        self.subscribers.remove(message.subscriber)
        self.demand(self.subscribers.viewers, self.subscribers.writes + self.writes)
        self._use_check.arm()

    @handles(CheckUse)
    def _check_use(self, _: CheckUse) -> None:
        if not self.subscribers and not self._curious:
            self.exit()

    def _is_over_probe_limit(self) -> bool:
        return (self._probes_paid_until - monotonic()) * PROBE_CPU_SHARE > PROBE_BURST

    def _open_run_within_limit(self, lineup: Lineup) -> str:
        if self._is_over_probe_limit():
            raise CodecError(OVER_PROBE_LIMIT)
        now, cpu_seconds = monotonic(), self.cpu_seconds
        try:
            return self.open_run(lineup)
        finally:
            cost = (self.cpu_seconds - cpu_seconds) / PROBE_CPU_SHARE
            self._probes_paid_until = max(self._probes_paid_until, now) + cost

    def _describe_as(self, description: Described) -> None:
        self.description = description
        while self._curious:
            self._curious.pop().tell(description)
