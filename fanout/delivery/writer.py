"""The one actor on each worker that writes to viewers' sockets."""

import contextlib
from collections import deque
from collections.abc import Iterator
from time import monotonic

from msgspec import Struct

from actors import Actor, Down, Ref, handles
from actors.counters import backlog_of
from actors.scheduler import TIME_SLICE
from fanout.context.context import Context
from fanout.delivery.channel import Channel
from fanout.delivery.messages import Ended, Expect, FellBehind, Lend, Place, Reclaim, Steer
from fanout.delivery.rtmp_seat import MAX_PIECES, RtmpSeat
from fanout.delivery.seat import Seat
from fanout.feed.batch import Batch
from fanout.feed.formats import CONTINUOUS, RTMP, feed_of, split_feed
from fanout.feed.messages import (
    LOCATOR,
    CountViewers,
    Dismiss,
    Find,
    Found,
    OffAir,
    Snapshot,
    Subscribe,
    Unsubscribe,
)

SWEEP_EVERY = 0.5
EXPECT_FOR = 5.0
LATE, LATE_SLICE = 0.2, 4 * TIME_SLICE
"""Once the video is so late, those who watch get most of the CPU, and those who join wait."""


class Write:
    pass


class Sweep:
    pass


class HasRoom(Struct):
    viewer: Ref


class Writer(Actor):
    """It never waits for anything. A batch refused by its full mailbox makes viewers skip."""

    kind = "writer"
    mailbox_limit = 100_000
    is_urgent = True  # or a storm of joins would starve those who watch

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.register("writer")
        self.context, self.settings = context, context.settings
        self.channels: dict[str, Channel] = {}
        self.seats: dict[Ref, tuple[Seat, Channel]] = {}
        self._streams: dict[Ref, Channel] = {}
        self._busy: deque[Channel] = deque()
        self.every(SWEEP_EVERY, Sweep())

    @handles(Batch)
    def _add(self, batch: Batch) -> None:
        channel = self.channels.get(batch.stream)
        if channel is not None and channel.subscribed_at is not None:
            channel.add(batch)
            if not channel.queued:
                # Writing comes after the mail that waits, so a Writer that is behind merges more.
                if not self._busy:
                    self.mailbox.signal(Write())
                channel.queued = True
                self._busy.append(channel)

    @handles(Write)
    def _write(self, write: Write) -> None:
        busy, now = self._busy, monotonic()
        is_late = busy and busy[0].lateness(now) > LATE
        deadline = now + (LATE_SLICE if is_late else TIME_SLICE)
        while busy:
            channel, began = busy.popleft(), now
            try:
                if channel.step():
                    busy.append(channel)
                else:
                    channel.queued = False
            except Exception as fault:
                self._abandon(channel, fault)
            now = monotonic()
            channel.seconds_spent += now - began
            if busy and now >= deadline:
                self.mailbox.signal(write)
                return

    @handles(Lend)
    def _lend(self, loan: Lend) -> None:
        seat = RtmpSeat(loan) if split_feed(loan.feed)[1] == RTMP else Seat(loan)
        self.seats[loan.viewer] = seat, (channel := self._channel(loan.feed))
        self.monitor(loan.viewer)
        with self._fenced(channel):
            channel.admit(seat)

    @handles(Reclaim)
    def _reclaim(self, message: Reclaim) -> Place | None:
        if message.viewer not in self.seats:
            return None
        self.demonitor(message.viewer)
        seat, channel = self.seats.pop(message.viewer)
        channel.remove(seat)
        return seat.vacate()

    @handles(Steer, HasRoom)
    def _attend(self, message: Steer | HasRoom) -> None:
        if message.viewer not in self.seats:
            return
        seat, channel = self.seats[message.viewer]
        with self._fenced(channel):
            channel.step_aside(seat)
            if isinstance(message, Steer) and isinstance(seat, RtmpSeat):
                seat.steer(message)
                if len(seat.pieces) > MAX_PIECES:
                    seat.viewer.tell(Dismiss("it sends commands and reads no replies"))
            channel.serve(seat)

    @handles(CountViewers)
    def _count(self, question: CountViewers) -> int:
        feeds = (feed_of(question.stream, format) for format in (RTMP, *CONTINUOUS))
        return sum(len(self.channels[feed].seats) for feed in feeds if feed in self.channels)

    @handles(Expect)
    def _expect(self, message: Expect) -> Ref:
        self._channel(message.feed).expecting_until = monotonic() + EXPECT_FOR
        return self.ref

    @handles(Found)
    def _subscribe(self, found: Found) -> None:
        channel = self.channels.get(found.name)
        if channel is not None and channel.stream is None and found.stream is not None:
            channel.stream, self._streams[found.stream] = found.stream, channel
            self.monitor(found.stream)
            found.stream.tell(self._demand_of(channel))

    @handles(Snapshot)
    def _catch_up(self, snapshot: Snapshot) -> None:
        if channel := self.channels.get(snapshot.stream):
            channel.subscribed_at, channel.was_answered = monotonic(), True
            for batch in snapshot.batches:
                self._add(batch)

    @handles(OffAir)
    def _off_air(self, message: OffAir) -> None:
        if channel := self.channels.get(message.stream):
            channel.go_off_air()
            for seat in channel.seats if message.for_good else ():
                seat.viewer.tell(Ended())

    @handles(Sweep)
    def _sweep(self, _: Sweep) -> None:
        now = monotonic()
        for channel in list(self.channels.values()):
            viewers = len(channel.seats)
            if not viewers and now > channel.expecting_until:
                self._close(channel)
                continue
            channel.trim(now, self.settings.max_lag)
            if channel.stream is None:
                LOCATOR.tell(Find(channel.name, self.ref))
            elif viewers != channel.reported_viewers or channel.subscribed_at is None:
                channel.stream.tell(self._demand_of(channel))
            if channel.apart or channel.off_air_since is not None:
                self._time_out(channel, now)
            if channel.apart and "on_viewer_slow" in self.context.hooks.functions:
                self._report_slow(channel)

    @property
    def is_settled(self) -> bool:
        return all(channel.subscribed_at is not None for channel in self.channels.values())

    def inherit(self, feed: str, batches: list[Batch], off_air_since: float | None) -> None:
        """Keep this for viewers who are about to come from the old code."""
        if feed not in self.channels:
            channel = self._channel(feed)
            channel.inherit(batches)
            channel.expecting_until = monotonic() + EXPECT_FOR
            if off_air_since is not None:
                channel.go_off_air()
                channel.off_air_since = off_air_since

    def lateness(self) -> float:
        """How long the video has been waiting for this Writer."""
        now = monotonic()
        return max([backlog_of(self)[1], *(channel.lateness(now) for channel in self._busy)])

    def bytes_held(self) -> int:
        return sum(channel.reel.size for channel in self.channels.values())

    def on_down(self, down: Down) -> None:
        if channel := self._streams.pop(down.ref, None):
            channel.stream, channel.subscribed_at = None, None
            channel.go_off_air()
        else:
            seat, _ = self.seats[down.ref]
            self._reclaim(Reclaim(down.ref))
            seat.socket.close()

    def on_stop(self) -> None:
        for seat, channel in self.seats.values():
            channel.remove(seat)
            seat.vacate()

    @contextlib.contextmanager
    def _fenced(self, channel: Channel) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            self._abandon(channel, fault)

    def _abandon(self, channel: Channel, fault: Exception) -> None:
        """A fault in one stream's delivery costs only that stream's viewers here."""
        self.report(fault, f"stream {channel.name}")
        if self.channels.get(channel.name) is channel:
            self._close(channel)
        nowhere = Channel(channel.name, self._on_stall)  # holds the seats until their viewers end
        if channel in self._busy:
            self._busy.remove(channel)
        for seat in channel.seats:
            seat.vacate()
            self.seats[seat.viewer] = seat, nowhere
            seat.viewer.tell(Dismiss("its delivery has failed"))

    def _channel(self, name: str) -> Channel:
        if name not in self.channels:
            self.channels[name] = Channel(name, self._on_stall)
            LOCATOR.tell(Find(name, self.ref))
        return self.channels[name]

    def _demand_of(self, channel: Channel) -> Subscribe:
        viewers = channel.reported_viewers = len(channel.seats)
        return Subscribe(self.ref, viewers, viewers, channel.clock)

    def _close(self, channel: Channel) -> None:
        del self.channels[channel.name]
        if channel.stream is not None:
            del self._streams[channel.stream]
            self.demonitor(channel.stream)
            channel.stream.tell(Unsubscribe(self.ref))

    def _on_stall(self, seat: Seat, error: OSError | None) -> None:
        if error is not None:
            seat.viewer.stop(block=False)
            return
        if seat.watch is None:
            seat.watch = self.when_writable(seat.fd, HasRoom(seat.viewer))
        seat.watch.arm()

    def _report_slow(self, channel: Channel) -> None:
        for seat in channel.apart:
            is_slow = seat.position < channel.reel.first and seat.place.blocked_since is not None
            if is_slow and seat.reported_at != seat.position:
                seat.reported_at = seat.position
                seat.viewer.tell(FellBehind())

    def _time_out(self, channel: Channel, now: float) -> None:
        stuck_before, off_air = now - self.settings.stuck_timeout, channel.off_air_since
        grace = max(self.settings.grace, 0 if channel.was_answered else EXPECT_FOR)
        graceless = off_air is not None and off_air <= now - grace
        for seat in channel.seats if graceless else channel.apart:
            if seat.place.blocked_since is None:
                is_withheld = (seat.place.withheld_since or now) < now - grace
                if is_withheld or (graceless and seat.lent_at <= now - grace):
                    seat.viewer.tell(Ended())
            elif seat.place.blocked_since < stuck_before:
                seat.viewer.tell(Dismiss(f"it took no data for {self.settings.stuck_timeout:g} s"))
