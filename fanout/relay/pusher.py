"""Restreams to one target, which is served like a slow viewer: it skips, and holds up nobody."""

from time import monotonic
from typing import cast

from actors import RawSocket, Readable, SocketWatch, Timer, Writable, handles
from fanout.delivery.channel import Channel
from fanout.delivery.messages import Lend, Place, Steer
from fanout.delivery.rtmp_seat import MAX_PIECES, RtmpSeat
from fanout.delivery.seat import Seat
from fanout.feed.batch import Batch
from fanout.feed.follower import BatchFollower
from fanout.feed.messages import OffAir, Snapshot
from fanout.relay.line import Line, Opened, RelayError
from fanout.relay.saved import SavedRelay
from fanout.relay.status import Status
from fanout.relay.url import Url
from fanout.rtmp.payloads import SET_DATA_FRAME
from fanout.settings import Settings

COST = 10
"""Of a batch, in socket writes."""
INPUT_LIMIT = 1 << 20
"""What a target may send between two sweeps."""


class Dial:
    pass


class Sweep:
    pass


class TargetSeat(RtmpSeat):
    __slots__ = ("line",)
    metadata_prefix = SET_DATA_FRAME
    line: Line

    def can_share(self) -> bool:
        return False  # TLS stands between it and the socket

    def write(self) -> int:
        sent = 0
        for piece in self.pieces:
            rest = memoryview(piece)
            while rest and (count := self.line.write(rest)):
                sent, rest = sent + count, rest[count:]
            if rest:
                break
        return sent


class Pusher(BatchFollower):
    kind = "push"
    mailbox_limit = 20_000

    def __init__(self, settings: Settings, name: str, url: str) -> None:
        super().__init__(name, name)
        self._settings, self._url = settings, Url(url)
        self.status = Status(self.kind, name, str(self._url), "idle")
        self._channel = Channel(name, self._on_stall)
        self._line: Line | None = None
        self._seat: TargetSeat | None = None
        self._readable: SocketWatch | None = None
        self._redial: Timer | None = None
        self._received = 0
        self.demand(0, COST)
        self.every(1.0, Sweep())

    def save(self) -> SavedRelay | None:
        if self._seat is None or (line := self._seat.line.save()) is None:
            return None
        channel = self._channel
        return SavedRelay(
            line=line, place=channel.place_of(self._seat), batches=channel.reel.batches
        )

    def resume(self, saved: SavedRelay) -> None:
        assert saved.place is not None
        self._line = Line(self.ref, self._url, True, saved.line)
        self._channel.inherit(saved.batches)
        self.status.state = "up"
        self._seat_on(self._line, saved.place)

    def on_snapshot(self, snapshot: Snapshot) -> None:
        if not snapshot.batches:  # those that it has inherited may be the stream's last
            self._channel.go_off_air()
        super().on_snapshot(snapshot)

    def on_lost(self) -> None:
        self._channel.go_off_air()

    def on_stop(self) -> None:
        self._hang_up()

    def bytes_held(self) -> int:
        return self._channel.reel.size

    def on_batch(self, batch: Batch) -> None:
        self._channel.add(batch)
        if self._line is None and self._redial is None:
            self._dial(Dial())
        self._write()

    @handles(OffAir)
    def _off_air(self, _: OffAir) -> None:
        self._channel.go_off_air()

    @handles(Dial)
    def _dial(self, _: Dial) -> None:
        self._redial = None
        if self._channel.off_air_since is not None:
            self.status.state = "idle"
            return
        self._line = Line(self.ref, self._url, publishes=True)
        if self.status.state == "idle":
            self.status.state = "connecting"

    @handles(Opened)
    def _opened(self, opened: Opened) -> None:
        if (line := self._line) is None or opened.line is not line:
            return
        if opened.error is not None:
            self._fail(opened.error)
            return
        self.status.succeed()
        self._seat_on(line, Place(line.session.stream_id))

    def _seat_on(self, line: Line, place: Place) -> None:
        seat = self._seat = TargetSeat(Lend(self.ref, self.name, cast(RawSocket, line), place))
        seat.line, self._received = line, line.session.received
        self._readable = self.when_readable(seat.fd, Readable())
        self._readable.arm()
        try:
            self._channel.admit(seat)
        except RelayError as error:
            self._fail(error)

    @handles(Readable)
    def _read(self, _: Readable) -> None:
        line, seat = self._line, self._seat
        assert line is not None
        assert seat is not None
        try:
            line.read()
            if (
                line.session.received > self._received + INPUT_LIMIT
                or len(seat.pieces) > MAX_PIECES
            ):
                raise RelayError("it sends too much")
        except RelayError as error:
            self._fail(error)
            return
        assert self._readable is not None
        self._readable.arm()
        seat.steer(Steer(self.ref, line.session.outgoing))
        line.session.outgoing = b""
        self._write(Writable())

    @handles(Writable)
    def _write(self, room: Writable | None = None) -> None:
        try:
            if room is not None and self._seat is not None:
                self._channel.serve(self._seat)
            while self._channel.step():
                pass
        except RelayError as error:
            self._fail(error)

    @handles(Sweep)
    def _sweep(self, _: Sweep) -> None:
        now, settings, channel = monotonic(), self._settings, self._channel
        channel.trim(now, settings.max_lag)
        if self._line is None:
            return
        self._received = self._line.session.received
        blocked_since = self._seat.place.blocked_since if self._seat else None
        if blocked_since is not None and now > blocked_since + settings.stuck_timeout:
            self._fail(RelayError(f"it took no data for {settings.stuck_timeout:g} s"))
        elif channel.off_air_since is not None and now > channel.off_air_since + settings.grace:
            self._hang_up()
            self.status.state = "idle"
        elif self._seat is not None:
            is_slow = self._seat.position < channel.reel.first and blocked_since is not None
            self.status.state = "slow" if is_slow else "up"
            if is_slow:
                self.status.error = f"it is over {settings.max_lag:g} s behind, and skips"

    def _on_stall(self, seat: Seat, _: OSError | None) -> None:
        seat.watch = seat.watch or self.when_writable(seat.fd, Writable())
        seat.watch.arm()

    def _fail(self, error: RelayError) -> None:
        self._hang_up()
        self._redial = self.after(self.status.fail(str(error)), Dial())

    def _hang_up(self) -> None:
        if self._readable is not None:
            self._readable.cancel()
        if self._seat is not None:
            self._channel.remove(self._seat)
            self._seat.vacate()
        if self._line is not None:
            self._line.close()
        self._line = self._seat = self._readable = None
