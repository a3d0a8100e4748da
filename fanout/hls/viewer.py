"""An HLS viewer, which has no connection of its own and lasts while its requests keep coming."""

import re
import zlib
from time import monotonic

from msgspec import Struct

from fanout.connection.visitor import Visitor
from fanout.context.context import Context
from fanout.handlers import api
from fanout.hls.shelf import Shelf, shelves

VIEWER = re.compile(rb"(?:^|&)viewer=([0-9a-f]{2})[0-9a-f]*$")
SEGMENT_HISTORY_SIZE = 32


class Ticket(Struct, frozen=True, gc=False):
    """What the requests of one viewer have in common."""

    host: str
    name: str
    """The one that it asks for, which `on_play` may have changed."""
    query: bytes
    user_agent_hash: int
    """It tells apart most players behind one address."""
    is_shared: bool
    """Whether it stands for all behind a cache, which holds only while there is no `on_play`."""

    @property
    def home(self) -> int:
        """Picks the worker that keeps the viewer."""
        found = VIEWER.search(self.query)
        return int(found[1], 16) if found else zlib.crc32(self.host.encode())


class SegmentRequests(Struct):
    """Detects a second player on one viewer's URL: one player needs each media segment once."""

    numbers: list[int] = []
    has_repeated: bool = False

    def record_request(self, number: int) -> bool:
        """Whether it is a repeat. A retry of the last request is none, until one has been seen."""
        if number not in self.numbers:
            self.numbers = [*self.numbers[-SEGMENT_HISTORY_SIZE:], number]
            return False
        self.has_repeated |= number != self.numbers[-1]
        return self.has_repeated


class HlsViewer(Visitor):
    kind, protocol = "viewer", "hls"
    was_kicked_before = False
    """Under the old code, where its `on_viewer_stop` has run."""

    def __init__(self, context: Context, address: str, name: str, query: dict[str, str]) -> None:
        super().__init__(context, address, name)
        self.shelf = shelves.get(name) or Shelf(name).launch()
        self.shelf.viewers += 1
        self.seen_at = self.since = monotonic()
        self.query = query
        self.fallback_access: dict[str, bool] = {}
        self.requests = SegmentRequests()
        context.gate.count_hls_viewer(self.host, 1)

    def on_stop(self) -> None:
        self.shelf.viewers -= 1
        self.context.gate.count_hls_viewer(self.host, -1)
        if self.was_kicked_before:
            return
        seconds = self.seen_at - self.since
        self.code.notify(
            "on_viewer_stop", api.Viewer(self.name, self.query, self.host, self.protocol, seconds)
        )
