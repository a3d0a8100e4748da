"""A connection that plays, in any protocol. It lends its socket to the Writer."""

import contextlib
from time import monotonic

import msgspec

from actors import ASK_ERRORS, Down, Ref, handles, named, registry
from fanout.connection.connection import Connection
from fanout.connection.seating import decide_fallback_access
from fanout.connection.state import Move, Viewing
from fanout.context.context import Context
from fanout.delivery.messages import WRITER, Ended, Expect, FellBehind, Lend, Place, Reclaim
from fanout.feed.formats import RTMP, feed_of
from fanout.feed.messages import LOCATOR, Dismiss, Find, Subscribe
from fanout.handlers import api
from fanout.handlers.admission import valid_name
from fanout.handlers.hooks import FAILED

RESTART_TIME = 0.05


class LendAgain:
    pass


class Viewer(Connection):
    kind = "viewer"

    def __init__(self, context: Context, state: Viewing) -> None:
        super().__init__(context, state.client, state.name)
        self.state, self.protocol = state, state.protocol
        self.feed = feed_of(state.name, state.protocol)
        self._plays_on = False
        """Whether a successor carries on playing, so that this viewer has not really stopped."""

    def on_ended(self) -> None:
        """The stream is over, and the viewer can be told so."""

    def on_code_change(self) -> None:
        """A reload may have added a fallback. The Writer reads the same `place`."""
        self.update_fallback_access()

    def update_fallback_access(self) -> None:
        """May wait for `on_play`."""
        state, place = self.state, self.state.place
        place.fallback_access = decide_fallback_access(
            self.context,
            self.name,
            state.query,
            self.host,
            self.protocol,
            place.fallback_access or {},
        )

    def take_seat(self) -> None:
        self.update_fallback_access()
        self.state.place.unsent += self.session.outgoing
        self.session.outgoing = b""
        self._lend()

    def reclaim(self) -> bool:
        place: Place | None = WRITER.ask(Reclaim(self.ref))
        self.owns_socket = True
        if place is None:
            self._dismiss(Dismiss("its Writer has ended"))
            return False
        self.session.outgoing = place.unsent + self.session.outgoing
        self.state.place, place.unsent = place, b""
        return True

    def on_down(self, down: Down) -> None:
        if self.is_reading:
            self.owns_socket = True
            self.after(RESTART_TIME, LendAgain())

    def on_stop(self) -> None:
        has_successor = self._plays_on and not self.owns_socket
        has_hook = not has_successor and "on_viewer_stop" in self.code.functions
        if has_hook and not self.owns_socket:
            with contextlib.suppress(*ASK_ERRORS):  # the handler may wait, and the client need not
                self.owns_socket = WRITER.ask(Reclaim(self.ref)) is not None
        super().on_stop()
        if has_hook:
            self.code.call("on_viewer_stop", self._for_handlers())

    @handles(LendAgain)
    def _lend(self, _: LendAgain | None = None) -> None:
        if WRITER.tell(Lend(self.ref, self.feed, self.socket, self.state.place)):
            self.owns_socket = False
            self.monitor(registry.names["writer"].ref)
        else:
            self._dismiss(Dismiss("the Writer is too busy"))

    @handles(Ended)
    def _ended(self, _: Ended) -> None:
        if self.is_reading and self.reclaim():
            self.on_ended()
            self.finish()

    @handles(Move)
    def _move(self, move: Move) -> Ref | None:
        if self.owns_socket:
            return None
        try:
            writer = named("writer", move.node).ask(Expect(self.feed))
            if (stream := LOCATOR.ask(Find(self.feed)).stream) is not None:
                # Once this is answered, the Writer here has every batch that the other lacks.
                stream.ask(Subscribe(writer, 0, 0))
        except ASK_ERRORS:
            return None
        if self.is_reading and self.reclaim():
            return self.move(self._carrying_on(self.name), move.node)
        return None

    @handles(FellBehind)
    def _fell_behind(self, _: FellBehind) -> None:
        if not self.is_reading or "on_viewer_slow" not in self.code.functions:
            return
        viewer = self._for_handlers()
        name = self.code.call("on_viewer_slow", viewer, check=lambda _: valid_name(viewer.name))
        if name is FAILED:
            return
        if viewer.is_closed:
            self._dismiss(Dismiss("it fell behind, and on_viewer_slow said so"))
        elif name != self.name and self.protocol == RTMP and self.reclaim():
            self.become(self._carrying_on(name))  # the other formats share their stream's clock

    def _for_handlers(self) -> api.Viewer:
        seconds = monotonic() - self.state.since
        return api.Viewer(self.name, dict(self.state.query), self.host, self.protocol, seconds)

    def _carrying_on(self, name: str) -> Viewing:
        self._plays_on = True
        return msgspec.structs.replace(self.state, name=name)
