"""A connection that feeds a stream."""

from time import monotonic
from typing import Any

import gevent

from actors import ASK_ERRORS, ActorDeadError, Down, Ref, handles, named
from fanout.connection.connection import Connection
from fanout.connection.state import Greeting, Move, Publishing, WatchCredential
from fanout.context.context import Context
from fanout.feed.messages import (
    CLAIM_EVERY,
    LOCATOR,
    Audience,
    Claim,
    Dismiss,
    Find,
    Grant,
    Handover,
    Verdict,
)
from fanout.feed.uplink import Uplink
from fanout.media.frame import Frame
from fanout.rtmp.session import Close, Event, Play, Publish
from fanout.rtmp.stretch import read_stretch

CLAIM_FOR = 5.0


class Publisher(Connection):
    kind = "publisher"
    publishes = True
    read_size = 32 << 10
    """Even in the costliest form, this much is parsed before other streams would notice."""

    def __init__(self, context: Context, state: Publishing) -> None:
        super().__init__(context, state.client, state.name)
        self.stream, self.take = state.stream, state.take or 0
        self._fd, self._credential = self.socket.fileno(), state.credential

    def get_state(self) -> Publishing:
        return Publishing(self.client, self.name, self.stream, self.take, self._credential)

    def on_start(self) -> None:
        if self.take:
            self.stream.tell(Handover(self.take, self.ref))
        elif self._claim():
            self.session.accept_publish()
        else:
            return
        if self._credential is not None:
            named("keeper", self.context.master).tell(WatchCredential(self.ref, self._credential))
        self._uplink = Uplink(self.stream, self.take)
        self.monitor(self.stream)
        self.context.intake.watch(self._fd, self.ref)
        self.process_input()

    def process_input(self, data: bytes = b"") -> None:
        session = self.session
        if (stretch := read_stretch(session.chunks, data)) is None:
            super().process_input(data)
            return
        self._uplink.send([], stretch)
        session.count(len(data))
        if session.outgoing:
            self.send_replies()

    def on_frames(self, frames: list[Frame]) -> None:
        self._uplink.send(frames)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Close | Publish | Play):
            self.session.end_publish()
            self.context.intake.forget(self._fd)
            self.become(Greeting(self.client, None if isinstance(event, Close) else event))

    def on_down(self, down: Down) -> None:
        self._dismiss(Dismiss("its stream has ended"))

    def on_stop(self) -> None:
        if self.owns_socket:
            self.context.intake.forget(self._fd)
        super().on_stop()

    @handles(Audience)
    def _weigh(self, audience: Audience) -> None:
        self.context.intake.watch(self._fd, self.ref, audience)

    @handles(Move)
    def _move(self, move: Move) -> Ref | None:
        if not self.is_reading:
            return None
        # The answer also proves that the Stream has every frame sent from here.
        self.stream.ask(Handover(self.take, None))
        self.context.intake.forget(self._fd)
        return self.move(self.get_state(), move.node)

    def _claim(self) -> bool:
        """Wait for the present publisher, if there is one, to prove live or silent."""
        began, reason = monotonic(), "the server is too busy"
        while monotonic() < began + CLAIM_FOR:
            try:
                grant: Grant = self._ask_stream(Claim(self.ref, began))
            except ASK_ERRORS:
                break
            if grant.verdict is Verdict.GRANTED:
                self.take = grant.take
                return True
            reason = grant.reason
            if grant.verdict is Verdict.REFUSED:
                break
            gevent.sleep(CLAIM_EVERY)
        self.refuse("NetStream.Publish.BadName", reason)
        return False

    def _ask_stream(self, claim: Claim) -> Any:
        try:
            return self.stream.ask(claim)
        except ActorDeadError:  # its grace period ran out just now
            self.stream = LOCATOR.ask(Find(self.name)).stream or self.stream
            return Grant(Verdict.WAIT)
