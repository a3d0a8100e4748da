"""One worker's copy of a stream's segments, which its HTTP connections read directly."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from gevent.event import Event

from actors import Ref, handles
from fanout.delivery.broadcast import SENDFILE_SOCKETS, SharedFile, shared_file
from fanout.feed.follower import Follower
from fanout.feed.formats import SEGMENTS, feed_of
from fanout.hls import playlist
from fanout.packaging.segments import FEWEST, Bequest, Segment, Segments, Window

UNUSED_LIFETIME = 20.0
shelves: dict[str, Shelf] = {}
"""This worker's, by the stream's name."""


@dataclass(slots=True)
class Item:
    data: bytes
    source: str
    """As `Batch.source`."""
    requests: int = 0
    file: SharedFile | None = None

    def count_request(self) -> None:
        self.requests += 1
        if self.requests == SENDFILE_SOCKETS:
            self.file = shared_file(self.data, self.requests)


class Review:
    pass


class Shelf(Follower):
    kind = "hls"

    def __init__(self, name: str) -> None:
        super().__init__(name, feed_of(name, SEGMENTS))
        self.window = Window()
        self.items: dict[str, Item] = {}
        self.playlist, self.cache = b"", ""
        self.has_ended, self.refusal = False, ""
        self.viewers, self.used_at = 0, monotonic()
        self.bytes_sent = 0
        """Read and reset by the probe."""
        self._change = Event()
        self.every(1.0, Review())
        shelves[name] = self

    @property
    def patience(self) -> float:
        """How long a player may go without a request."""
        return UNUSED_LIFETIME / 2 + self.longest_wait

    @property
    def longest_wait(self) -> float:
        """For the next segment, while the stream flows."""
        return 2 * (self.window[-1].target if self.window else 5)

    @property
    def newest(self) -> int:
        return self.window[-1].number if self.window else 0

    def wait_until(self, condition: Callable[[], object], timeout: float) -> None:
        """For other actors."""
        deadline = monotonic() + timeout
        while not condition() and (left := deadline - monotonic()) > 0:
            self._change.wait(left)

    def bytes_held(self) -> int:
        return self.window.size()

    def on_found(self, source: Ref) -> None:
        if self.window and not self.has_ended:
            source.tell(Bequest(list(self.window)))

    def on_stop(self) -> None:
        del shelves[self.name]

    @handles(Segments)
    def _catch_up(self, state: Segments) -> None:
        self.is_subscribed, self.has_ended, self.refusal = True, state.has_ended, state.refusal
        if state.recent:  # otherwise the old ones serve until a new segmenter has its first
            self.window = Window(state.recent)
        self._restock()

    @handles(Segment)
    def _add(self, segment: Segment) -> None:
        if self.has_ended:
            self.window.clear()
        self.has_ended, self.refusal = False, ""
        self.window.add(segment)
        self._restock()

    @handles(Review)
    def _review(self, _: Review) -> None:
        self.demand(self.viewers, 0)
        if not self.viewers and monotonic() > self.used_at + max(UNUSED_LIFETIME, self.patience):
            self.exit()

    def _restock(self) -> None:
        window, old, self.items = self.window, self.items, {}
        for age, segment in enumerate(reversed(window)):
            name = playlist.segment_name(segment)
            item = self.items[name] = old.get(name) or Item(segment.data, segment.run.source)
            if age > FEWEST:
                item.file = None  # few ask for it now
            self.items[playlist.init_name(segment.run)] = Item(segment.run.init, segment.run.source)
        if window:
            self.playlist = playlist.media(window.get_listed(), self.has_ended)
            self.cache = f"public, max-age={max(1, window[-1].target // 2)}"
        change, self._change = self._change, Event()
        change.set()
