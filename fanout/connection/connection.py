"""What every connection that publishes or plays does, or is about to."""

import contextlib
import logging
import socket
from typing import Any

from actors import ASK_ERRORS, Readable, Ref, SocketWatch, Writable, handles, named
from actors.future import Future
from actors.ref import THIS_NODE
from fanout.connection.state import COMMANDS, INPUT, Client, Greeting, Publishing, Viewing
from fanout.connection.visitor import Visitor
from fanout.context.context import Context
from fanout.context.intake import READABLE, Closing
from fanout.errors import PeerError
from fanout.feed.messages import Dismiss
from fanout.media.frame import Frame
from fanout.rtmp.session import Event

log = logging.getLogger("fanout")
UNSENT_LIMIT = 64 << 10
FAREWELL_TIMEOUT = 5.0


class GiveUp:
    pass


class Connection(Visitor):
    """A change of role or of worker starts a new actor from the old one's state."""

    publishes = False
    """If so, the intake tells it when to read, and its input is not rationed."""
    read_size = 4096
    """Small, so that a flood of commands cannot hold up the worker."""

    def __init__(self, context: Context, client: Client, name: str = "") -> None:
        super().__init__(context, client.address, name)
        self.client, self.session = client, client.session
        self.socket = client.socket
        self.owns_socket = True
        self.is_reading = True
        """False once the client's input no longer matters to this actor."""
        self.readable = self.when_readable(self.socket.fileno(), READABLE)
        self._writable: SocketWatch | None = None
        context.gate.count(self.host, 1)

    def on_frames(self, frames: list[Frame]) -> None:
        """Called with none if part of a message has come. Only a publisher cares."""

    def on_event(self, event: Event) -> None:
        raise NotImplementedError

    def bytes_held(self) -> int:
        return self.session.chunks.held + len(self.session.outgoing)

    def on_stop(self) -> None:
        self.context.gate.count(self.host, -1)
        if self.owns_socket:
            self.socket.close()

    def process_input(self, data: bytes = b"") -> None:
        session, client = self.session, self.client
        try:
            if data:
                if not self.publishes:
                    client.input_paid_until = INPUT.charge(client.input_paid_until, len(data))
                session.feed(data)
            while self.is_reading:
                frames: list[Frame] = []
                event = session.read(frames)
                if frames or session.chunks.held:
                    self.on_frames(frames)
                if session.commands:
                    paid_until = COMMANDS.charge(client.commands_paid_until, session.commands)
                    client.commands_paid_until, session.commands = paid_until, 0
                if event is None:
                    break
                self.on_event(event)
        except PeerError as error:
            self._dismiss(Dismiss(str(error)))
        if session.outgoing and self.is_reading:
            self.send_replies()

    def send_replies(self) -> None:
        self._flush()
        if len(self.session.outgoing) > UNSENT_LIMIT and self.is_reading:
            self._dismiss(Dismiss("it sends commands and reads no replies"))

    def become(self, state: Greeting | Publishing | Viewing, node: int = THIS_NODE) -> Any:
        """End, and have a successor on `node` carry on. Returns the future of its ref."""
        self.cancel_triggers()
        self.is_reading, self.owns_socket = False, True
        self.exit()
        successor = Future()
        # If `state` is refused or cannot be encoded, the socket stays ours and on_stop closes it.
        if named("doorman", node).inbox.post(state, successor):
            self.owns_socket = False
        else:
            log.warning(
                "closed a %s: process %d did not accept its session",
                self.kind,
                node,
                extra={"peer": self.address},
            )
        return successor

    def move(self, state: Publishing | Viewing, node: int) -> Ref | None:
        with contextlib.suppress(*ASK_ERRORS):
            successor: Ref | None = self.become(state, node).get(timeout=FAREWELL_TIMEOUT)
            return successor
        return None

    def refuse(self, code: str, reason: str) -> None:
        log.warning("refused a client: %s", reason, extra={"peer": self.address})
        self.session.tell(code, reason, "error")
        self.finish()

    def finish(self) -> None:
        """Send what is left and let the client hang up: closing first could lose it."""
        self.cancel_triggers()
        self.is_reading = False
        self.after(FAREWELL_TIMEOUT, GiveUp())
        self.readable.arm()
        self._flush()

    @handles(Readable, Closing)
    def _read(self, message: Readable) -> None:
        read_size, data = self.read_size, b""
        try:
            data = self.socket.recv(read_size)
            is_open = bool(data)
        except OSError as error:
            is_open = isinstance(error, BlockingIOError)
        if not is_open:
            self.exit()
        elif not self.is_reading:
            self.readable.arm()
        else:
            self.process_input(data)
            if len(data) == read_size or (data and message is not READABLE):
                self.mailbox.signal(message)
            elif not self.publishes and not self.is_exiting:
                self.readable.arm()

    @handles(Writable)
    def _flush(self, _: Writable | None = None) -> None:
        session = self.session
        try:
            session.outgoing = session.outgoing[self.socket.send(session.outgoing) :]
            if not session.outgoing and not self.is_reading:
                self.socket.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:
            session.outgoing = b""  # reading finds the end, after what the client sent last
        if session.outgoing:
            self._writable = self._writable or self.when_writable(self.socket.fileno(), Writable())
            self._writable.arm()

    def _dismiss(self, message: Dismiss) -> None:
        self.is_reading = False
        super()._dismiss(message)

    @handles(GiveUp)
    def _give_up(self, _: GiveUp) -> None:
        self.exit()
