"""The master's end of the control socket."""

import contextlib
import socket
from functools import partial

import msgspec

from actors import ASK_ERRORS, Actor, RawSocket, Ref
from fanout.control.requests import Answer, AnyRequest, Drain, Kick, Record, Token, Unblock
from fanout.errors import UserError
from fanout.listener import Listener
from fanout.master.answers import answer
from fanout.master.asker import Asker
from fanout.master.server import Server

REQUEST_LIMIT = 1 << 20
_decoder = msgspec.json.Decoder(AnyRequest)


def serve_control(server: Server) -> Ref:
    return Listener.start("control", server.control.socket, partial(ControlSession.start, server))


class ControlSession(Actor):
    """Answers one request at a time, so a client that stops reading causes no further work."""

    kind = "control"

    def __init__(self, server: Server, sock: RawSocket, _address: str) -> None:
        super().__init__()
        self._asker = Asker(server, self.ref)
        self._socket = socket.socket(fileno=sock.detach())

    def on_start(self) -> None:
        with self._socket, self._socket.makefile("rb") as lines, contextlib.suppress(OSError):
            while (line := lines.readline(REQUEST_LIMIT)).endswith(b"\n"):
                self._socket.sendall(msgspec.json.encode(self._answer(line)) + b"\n")
        self.exit()

    def _answer(self, line: bytes) -> Answer:
        try:
            request = _decoder.decode(line)
            if self._asker.server.is_frozen and isinstance(
                request, Drain | Kick | Record | Unblock | Token
            ):
                raise UserError("an upgrade is under way, and would lose this: try again")
            value = answer(request, self._asker)
        except (UserError, msgspec.DecodeError, *ASK_ERRORS) as error:
            return Answer(error=str(error))
        return Answer(msgspec.Raw(msgspec.json.encode(value)))
