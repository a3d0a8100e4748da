"""A viewer over RTMP. It reads commands, whose replies go through the Writer."""

import contextlib

from actors import ASK_ERRORS
from fanout.connection.state import Greeting
from fanout.connection.viewer import Viewer
from fanout.delivery.messages import WRITER, Steer
from fanout.feed.messages import LOCATOR, Downstream, Find
from fanout.relay.via import edges_in
from fanout.rtmp.client import NOT_FOUND, PROTECTED
from fanout.rtmp.session import Close, Event, Pause, Receive


class RtmpViewer(Viewer):
    _next_wish: Steer | None = None

    def on_start(self) -> None:
        if edges := edges_in(self.state.query):
            self._warn_edge()
            with contextlib.suppress(*ASK_ERRORS):
                if stream := LOCATOR.ask(Find(self.name)).stream:
                    stream.ask(Downstream(self.ref, edges))  # before it pulls for this viewer
        self.take_seat()
        self.readable.arm()
        self.process_input()

    def on_code_change(self) -> None:
        super().on_code_change()
        if self.is_reading and edges_in(self.state.query):
            self._warn_edge()
            self.process_input()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Pause):
            code = "NetStream.Pause.Notify" if event.paused else "NetStream.Unpause.Notify"
            self.session.tell(code, "Paused." if event.paused else "Playing.")
            self._wish().paused = event.paused
        elif isinstance(event, Receive):
            self._wish().tracks[event.kind] = event.wanted
        elif self.reclaim():
            self.become(Greeting(self.client, None if isinstance(event, Close) else event))

    def on_ended(self) -> None:
        if self.state.place.clock is None and edges_in(self.state.query):
            self.session.tell(NOT_FOUND, "No origin has this stream.", "error")  # or it would retry
        self.session.end_play("The stream has ended.")

    def process_input(self, data: bytes = b"") -> None:
        super().process_input(data)
        wish, self._next_wish = self._next_wish, None
        if wish is not None and self.is_reading:
            # Waiting for the Writer keeps each viewer to one message in its mailbox.
            WRITER.ask(wish, timeout=None)

    def send_replies(self) -> None:
        self._wish().replies, self.session.outgoing = self.session.outgoing, b""

    def _warn_edge(self) -> None:
        if "on_play" in self.code.functions:
            self.session.tell(PROTECTED, "Not everyone may play this.")

    def _wish(self) -> Steer:
        self._next_wish = self._next_wish or Steer(self.ref)
        return self._next_wish
