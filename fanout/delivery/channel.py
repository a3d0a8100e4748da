"""One stream's audience on one worker."""

from bisect import bisect_left
from collections.abc import Callable
from time import monotonic

from msgspec.structs import replace

from actors import Ref
from fanout.delivery.broadcast import SENDFILE_SOCKETS, SharedFile, broadcast, shared_file
from fanout.delivery.messages import Place
from fanout.delivery.seat import Seat
from fanout.feed.batch import Batch
from fanout.feed.reel import Reel
from fanout.media.frame import Frame

WRITES_PER_STEP = 128
SEATS_PER_STEP = 16
COMMIT_SIZE = 64 << 10
COMMIT_BATCHES = 32
"""How far ahead a seat commits to bytes. What lies beyond can still be skipped."""


class Channel:
    """A seat is live, idle or blocked.

    Live seats are up to date, and each pass writes them one shared payload. The others read the
    reel by themselves: an idle one after the next pass, a blocked one when its socket has room.
    A seat whose position has been trimmed off the reel skips to the newest key frame.
    """

    def __init__(self, name: str, on_stall: Callable[[Seat, OSError | None], None]) -> None:
        self.name = name
        self.reel = Reel()
        self.seats: set[Seat] = set()
        self.live: dict[int, Seat] = {}
        self.apart: set[Seat] = set()
        """The seats that are not live."""
        self.bytes_sent = self.skips = 0
        self.seconds_spent = 0.0
        """These three are read and reset by the probe."""
        self.stream: Ref | None = None
        self.subscribed_at: float | None = None
        self.was_answered = False
        """Until its first snapshot, it only seems to be off air."""
        self.reported_viewers = 0
        self.off_air_since: float | None = monotonic()
        self.expecting_until = 0.0
        self.queued = False
        """Whether the Writer has it in line for a `step`."""
        self.passed = 0
        """The reel's position after the batches that passes have taken."""
        self._on_stall = on_stall
        self._idle: set[Seat] = set()
        self._to_serve: set[Seat] = set()
        self._owed: list[int] = []
        """The live sockets that the running pass has yet to write to, in order."""
        self._owed_since = 0.0
        self._data = b""
        self._file: SharedFile | None = None
        self._newest: Batch | None = None
        self._last_passed: Batch | None = None
        self._has_break = False
        self._unanchored: set[int] = set()
        self._unpacked: dict[tuple[int, int], list[Frame]] = {}

    @property
    def clock(self) -> int:
        return self._newest.end if self._newest else 0

    def add(self, batch: Batch) -> None:
        newest = self._newest
        if newest is None or batch.number != newest.number + 1 or batch.take != newest.take:
            if newest is not None and batch.take == newest.take and batch.number <= newest.number:
                return
            self._has_break, self.reel.start = True, None
        self._newest, self.off_air_since = batch, None
        self.reel.add(batch)

    def go_off_air(self) -> None:
        self.reel.start = None
        self.off_air_since = self.off_air_since or monotonic()

    def step(self) -> bool:
        """Do about a millisecond of the work that waits. True if more is left."""
        if self._to_serve:
            for _ in range(min(SEATS_PER_STEP, len(self._to_serve))):
                self.serve(self._to_serve.pop())
        elif owed := self._owed or self._begin_pass():
            fds, data = owed[-WRITES_PER_STEP:], self._data
            del owed[-WRITES_PER_STEP:]
            self.bytes_sent += len(data) * len(fds)
            for fd, sent in broadcast(fds, data, self._file):
                self.bytes_sent -= len(data) - sent
                seat = self.live[fd]
                self.step_aside(seat)
                seat.pieces.append(memoryview(data)[sent:])
                self._to_serve.add(seat)
        if self._owed:
            return True
        self._data, self._file = b"", None
        return self.passed < self.reel.end or bool(self._to_serve)

    def lateness(self, now: float) -> float:
        """How long the live seats have been owed the oldest batch that some still lack."""
        reel = self.reel
        if self.subscribed_at is None or not (self._owed or self.passed < reel.end):
            return 0.0
        oldest = reel.batches[max(0, self.passed - reel.first)] if not self._owed else None
        return now - max(oldest.made_at if oldest else self._owed_since, self.subscribed_at)

    def admit(self, seat: Seat) -> None:
        """A new viewer starts at the newest key frame, and one that has moved where it was."""
        reel, place = self.reel, seat.place
        seat.position = reel.end if reel.start is None else reel.start
        if place.take:
            for position, batch in enumerate(reel.batches, reel.first):
                if batch.take == place.take and batch.number == place.number + 1:
                    seat.position = position
        self.seats.add(seat)
        self.apart.add(seat)
        self.serve(seat)

    def place_of(self, seat: Seat) -> Place:
        """A copy, from which the viewer could carry on elsewhere. No pass may be running."""
        if seat.fd in self.live and self._last_passed is not None:
            seat.reach(self._last_passed)
        return replace(seat.place, unsent=b"".join(seat.pieces), unanchored=seat.unanchored)

    def inherit(self, batches: list[Batch]) -> None:
        for batch in batches:
            self.add(batch)
        while self.step():
            pass

    def remove(self, seat: Seat) -> None:
        self.step_aside(seat)
        self.seats.discard(seat)
        self.apart.discard(seat)

    def step_aside(self, seat: Seat) -> None:
        """Take the seat out of the shared writes, until `serve` finds it up to date."""
        self._idle.discard(seat)
        self._to_serve.discard(seat)
        if self.live.pop(seat.fd, None) is None or self._last_passed is None:
            return
        self.apart.add(seat)
        seat.position = self.passed
        seat.reach(self._last_passed)
        at = bisect_left(self._owed, seat.fd)
        if self._owed[at : at + 1] == [seat.fd]:
            seat.pieces.append(self._data)
            del self._owed[at]

    def serve(self, seat: Seat) -> None:
        """Write to a seat that is not live until it is up to date or its socket is full."""
        self._idle.discard(seat)
        self._to_serve.discard(seat)
        try:
            while self._commit(seat):
                self.bytes_sent += seat.flush()
                if seat.pieces:
                    self._on_stall(seat, None)
                    return
        except OSError as error:
            self._on_stall(seat, error)
            return
        if seat.place.paused:
            return
        last = self._last_passed
        is_level = seat.position == self.passed and last is not None and seat.has_reached(last)
        if is_level and seat.can_share():
            self.live[seat.fd] = seat
            self.apart.discard(seat)
            self._unanchored |= seat.unanchored
        else:
            self._idle.add(seat)

    def trim(self, now: float, max_lag: float) -> None:
        needs_history = self.apart or now < self.expecting_until
        self.reel.trim(self.passed, now - max_lag if needs_history else None)
        self._unpacked.clear()

    def _begin_pass(self) -> list[int]:
        """Take the new batches, if there are any. Returns the sockets that are owed them."""
        reel, live = self.reel, self.live
        if self.passed == reel.end:
            return []
        newest = reel.batches[-1]
        if reel.end - self.passed == 1:
            chunks, tracks, self._owed_since = newest.chunks, newest.times, newest.made_at
        else:
            batches = reel.between(max(self.passed, reel.first), reel.end)
            chunks = b"".join([batch.chunks for batch in batches])
            self._owed_since = batches[0].made_at
            tracks = {kind: 0 for batch in batches for kind in batch.times}
        if self._has_break or self.passed < reel.first:
            self._has_break = False
            self._set_apart(list(live.values()))
        elif not self._unanchored.isdisjoint(tracks):
            self._set_apart([seat for seat in live.values() if seat.unanchored & tracks.keys()])
            self._unanchored.difference_update(tracks)
        self.passed, self._last_passed = reel.end, newest
        if self._idle:
            self._to_serve, self._idle = self._idle, set()
        self._owed, self._data = sorted(live), chunks
        self._file = shared_file(chunks, len(live)) if len(live) >= SENDFILE_SOCKETS else None
        return self._owed

    def _set_apart(self, seats: list[Seat]) -> None:
        for seat in seats:
            self.step_aside(seat)
        self._idle.update(seats)

    def _commit(self, seat: Seat) -> bool:
        """Give the seat its next bytes once it has sent the last. False if there are none."""
        reel = self.reel
        while not seat.pieces and not seat.place.paused:
            if seat.position < reel.first:
                seat.position = reel.end if reel.start is None else reel.start
                if seat.place.clock is not None:
                    seat.place.skips += 1
                    self.skips += 1
            if seat.position >= self.passed:
                break
            size, end = 0, min(self.passed, seat.position + COMMIT_BATCHES)
            for batch in reel.between(seat.position, end):
                seat.take(batch, self._frames_of)
                seat.position += 1
                size += len(batch.chunks)
                if size >= COMMIT_SIZE:
                    break
        return bool(seat.pieces)

    def _frames_of(self, batch: Batch) -> list[Frame]:
        key = batch.take, batch.number
        if key not in self._unpacked:
            self._unpacked[key] = batch.unpack()
        return self._unpacked[key]
