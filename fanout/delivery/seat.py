"""One viewer in the Writer: a socket and a position in shared data."""

import os
from collections.abc import Callable
from time import monotonic

from actors import SocketWatch
from fanout.chunked import out_of_chunk
from fanout.delivery.messages import Ended, Lend, Place
from fanout.feed.batch import Batch
from fanout.media.frame import Frame

IOV_MAX = 1024
FramesOf = Callable[[Batch], list[Frame]]


class Seat:
    __slots__ = (
        "fd",
        "lent_at",
        "pieces",
        "place",
        "position",
        "reported_at",
        "socket",
        "unanchored",
        "viewer",
        "watch",
    )

    def __init__(self, loan: Lend) -> None:
        self.viewer, self.socket, self.place = loan.viewer, loan.socket, loan.place
        self.fd = loan.socket.fileno()
        self.position = 0
        """The next batch to take from the reel. Not kept up while the seat is live."""
        self.pieces: list[bytes | memoryview] = [self.place.unsent] if self.place.unsent else []
        """Bytes that it is committed to, which end between two messages."""
        self.place.unsent = b""
        self.unanchored: frozenset[int] = frozenset()
        """The tracks on which it cannot use the shared bytes yet."""
        self.lent_at = monotonic()
        self.reported_at = -1
        """The position at which it was last reported as slow."""
        self.watch: SocketWatch | None = None

    def has_reached(self, batch: Batch) -> bool:
        return self.place.number == batch.number and self.place.take == batch.take

    def reach(self, batch: Batch) -> None:
        place = self.place
        place.take, place.number, place.clock = batch.take, batch.number, batch.end - place.zero

    def take(self, batch: Batch, frames_of: FramesOf) -> None:
        """Commit to the batch if it follows on, or if the viewer can start afresh from it."""
        place = self.place
        if batch.take == place.take and batch.number <= place.number:
            return
        access = place.fallback_access
        if batch.source and access is not None and not access.get(batch.source):
            place.withheld_since = place.withheld_since or monotonic()
            return
        place.withheld_since = None
        follows_on = batch.take == place.take and batch.number == place.number + 1
        headers = batch.headers
        if follows_on or (headers is not None and self.start_afresh(batch, headers, frames_of)):
            self.reach(batch)
            self.commit(batch, frames_of)

    def start_afresh(self, batch: Batch, headers: list[Frame], _: FramesOf) -> bool:
        """All viewers of a container share its clock, so one that cannot follow has to go."""
        place, (layout, opening, setup) = self.place, (header.data for header in headers)
        if place.clock is None:
            place.layout = layout
            self._append(opening)
        elif layout != place.layout or batch.end < place.clock:
            place.paused = True
            self.viewer.tell(Ended())
            return False
        if setup != place.metadata:
            place.metadata = setup
            self._append(setup)
        return True

    def commit(self, batch: Batch, _: FramesOf) -> None:
        self._append(batch.chunks)

    def can_share(self) -> bool:
        """Whether it may get the shared bytes, straight to its descriptor."""
        return not self.place.unmuting and not self.place.is_unchunked

    def write(self) -> int:
        try:
            return os.writev(self.fd, self.pieces[:IOV_MAX])
        except BlockingIOError:
            return 0

    def flush(self) -> int:
        """Returns the bytes sent. Raises OSError if the connection is broken."""
        pieces = self.pieces
        sent = self.write()
        whole, left = 0, sent
        for piece in pieces:
            if len(piece) > left:
                pieces[whole] = memoryview(piece)[left:]
                break
            left -= len(piece)
            whole += 1
        del pieces[:whole]
        if not pieces:
            self.place.blocked_since = None
        elif sent or self.place.blocked_since is None:
            self.place.blocked_since = monotonic()
        return sent

    def vacate(self) -> Place:
        if self.watch is not None:
            self.watch.cancel()
            self.watch = None
        self.place.unsent = b"".join(self.pieces)
        self.pieces.clear()
        return self.place

    def _append(self, chunk: bytes) -> None:
        self.pieces.append(out_of_chunk(chunk) if self.place.is_unchunked else chunk)
