"""Pulls a stream from an origin, for as long as this server has viewers of it."""

from actors import Ref, handles
from fanout.context.context import Context
from fanout.feed.name import parse_name
from fanout.feed.uplink import Uplink
from fanout.relay.line import ForbiddenError, Line, RefusedError, RelayError
from fanout.relay.puller import Puller
from fanout.relay.url import Url
from fanout.relay.via import VIA, Downstreams

MOST_UNANSWERED = 500
"""Lines that bring no stream, on all workers. Viewers can make up any number of names."""
CROWDED = "this edge is waiting for too many other streams"
unanswered: dict[Ref, None] = {}
"""The oldest first."""


class GiveWay:
    pass


class EdgePuller(Puller):
    """No viewer's query goes to the origin, or the first viewer's token would admit them all."""

    kind, patience = "origin", 5.0

    def __init__(self, context: Context, stream: Ref, name: str, downstream: Downstreams) -> None:
        super().__init__(context, stream, name, context.settings.origin)
        self._downstream = downstream
        self._was_answered = False

    def url_to_dial(self, url: Url) -> Url:
        url = url.joined(self.name, f"{VIA}={self._downstream.via_text(self.context)}")
        # Or a name that this edge's on_play has never heard of would get another's stream.
        if not f"/{parse_name(*url.split())[0]}".endswith(f"/{self.name}"):
            raise RefusedError("it would take this name for another")
        if not self._was_answered:
            self._make_room()
            unanswered[self.ref] = None
        return url

    def _make_room(self) -> None:
        """A stream that exists answers at once, so a first try goes before a long wait."""
        if len(unanswered) >= max(1, MOST_UNANSWERED // self.context.settings.workers):
            if self.status.failures >= len(self._urls):
                raise RelayError(CROWDED)
            del unanswered[oldest := next(iter(unanswered))]
            oldest.tell(GiveWay())

    @handles(GiveWay)
    def _give_way(self, _: GiveWay) -> None:
        if self.line is not None and not self._was_answered and self.ref not in unanswered:
            self._fail(RelayError(CROWDED))

    def _claim(self) -> Uplink:
        self._was_answered = True
        unanswered.pop(self.ref, None)
        return super()._claim()

    def _hang_up(self) -> None:
        self._was_answered |= self._uplink is not None  # it may come from an upgrade
        unanswered.pop(self.ref, None)
        super()._hang_up()

    def check(self) -> None:
        context, line = self.context, self.line
        is_protected = self._urls[self._turn].query or (
            isinstance(line, Line) and line.session.protected
        )
        guards = context.settings.handler_replaces_origin and "on_play" in context.hooks.functions
        if is_protected and not guards:
            raise ForbiddenError(
                "it protects its streams, so this edge needs an on_play and handler_replaces_origin"
            )
