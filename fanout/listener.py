"""Accepts the connections of one listening socket."""

import errno
import logging
from collections.abc import Callable

from actors import Actor, RawSocket, handles
from fanout.address import Address
from fanout.errors import BusyError

log = logging.getLogger("fanout")
ACCEPTS_PER_TURN = 32
EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
PAUSE = 0.25


class Accept:
    pass


class Listener(Actor):
    kind = "listener"

    def __init__(
        self, name: str, sock: RawSocket, serve: Callable[[RawSocket, str], object]
    ) -> None:
        """`serve` may raise BusyError."""
        super().__init__(name)
        self._socket, self._serve = sock, serve
        self._readable = self.when_readable(sock.fileno(), Accept())
        self._readable.arm()

    @handles(Accept)
    def _accept(self, accept: Accept) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            try:
                fd, peer = self._socket._accept()  # type: ignore[attr-defined]
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno not in EXHAUSTED:
                    continue  # that client has already gone
                log.warning("accepting pauses: %s", error.strerror)
                self.after(PAUSE, accept)
                return
            client = RawSocket(self._socket.family, self._socket.type, 0, fd)
            client.setblocking(False)
            address = str(Address(*peer[:2])) if peer else ""
            try:
                self._serve(client, address)
            except BusyError as error:
                log.warning("closed a connection: %s", error, extra={"peer": address})
                client.close()
        self._readable.arm()
