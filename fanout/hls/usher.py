"""Keeps the HLS viewers whose home is this worker, wherever their requests arrive."""

from time import monotonic

from msgspec import Struct, field

from actors import Actor, handles
from fanout.context.context import Context
from fanout.feed.messages import CountViewers
from fanout.hls.shelf import shelves
from fanout.hls.viewer import HlsViewer, SegmentRequests, Ticket

LEASE = 5.0
"""How long a connection may serve a viewer before it asks again."""


class CheckIn(Struct):
    """The answer is an `Admission`, or None if the viewer is not known."""

    ticket: Ticket
    segment_number: int | None = None
    """The media segment that is requested, if any."""


class Admission(Struct):
    name: str
    """The viewer's stream, or "" if it has been kicked."""
    fallback_access: dict[str, bool]
    is_other_player: bool = False
    """The request seems to come from another player with this URL, so `on_play` decides on it."""


class Enter(Struct):
    ticket: Ticket
    address: str
    name: str
    query: dict[str, str]
    fallback_access: dict[str, bool] = {}
    requests: SegmentRequests = field(default_factory=SegmentRequests)


class Sweep:
    pass


class Usher(Actor):
    kind = "usher"
    mailbox_limit = 100_000

    def __init__(self, context: Context, viewers: dict[Ticket, HlsViewer]) -> None:
        """`viewers` outlives the actor, so that a restart loses nothing."""
        super().__init__()
        self.register("usher")
        self._context, self.viewers = context, viewers
        self.every(2.0, Sweep())

    def inherit(self, entry: Enter, since: float, is_kicked: bool) -> None:
        self._enter(entry)
        viewer = self.viewers[entry.ticket]
        viewer.since, viewer.was_kicked_before = since, is_kicked
        if is_kicked:
            viewer.kill()

    @handles(CheckIn)
    def check_in(self, message: CheckIn) -> Admission | None:
        if (viewer := self.viewers.get(message.ticket)) is None:
            return None
        viewer.seen_at = monotonic()  # a kick holds for as long as it keeps asking
        admission = Admission("" if viewer.is_exiting else viewer.name, viewer.fallback_access)
        if message.segment_number is not None:
            admission.is_other_player = viewer.requests.record_request(message.segment_number)
        return admission

    @handles(Enter)
    def _enter(self, entry: Enter) -> None:
        if entry.ticket not in self.viewers:
            viewer = HlsViewer(self._context, entry.address, entry.name, entry.query)
            viewer.requests = entry.requests
            self.viewers[entry.ticket] = viewer.launch()
        self.viewers[entry.ticket].fallback_access = entry.fallback_access

    @handles(CountViewers)
    def _count(self, question: CountViewers) -> int:
        return shelf.viewers if (shelf := shelves.get(question.stream)) else 0

    @handles(Sweep)
    def _sweep(self, _: Sweep) -> None:
        now = monotonic() - LEASE
        quiet = [item for item in self.viewers.items() if item[1].seen_at < now - LEASE]
        for ticket, viewer in quiet:
            if viewer.seen_at < now - viewer.shelf.patience:
                del self.viewers[ticket]
                viewer.stop()
