"""Takes the header off a proxy's connection, and passes it on under the client's address."""

import logging
import socket
from collections.abc import Callable

from actors import Actor, RawSocket, Readable, handles
from fanout.address import host_of
from fanout.context.context import Context
from fanout.errors import PeerError
from fanout.proxy.header import SIZE_LIMIT, Header, parse_header
from fanout.proxy.trust import is_listed

log = logging.getLogger("fanout")
HEADER_TIMEOUT = 5.0
Serve = Callable[[RawSocket, str], object]


def receive(
    context: Context, port: str, serve: Serve, serve_proxied: Serve, sock: RawSocket, address: str
) -> None:
    """Raises BusyError, as the two that serve may."""
    proxies = context.settings.proxies
    if proxies and is_listed(host := host_of(address), proxies):
        context.gate.check_connection(host)
        Reception.start(context, port, serve_proxied, sock, address)
    else:
        serve(sock, address)


class Overdue:
    pass


class Reception(Actor):
    """It never reads past the header, so its successor finds the socket as if it were new."""

    kind = "proxied"

    def __init__(
        self, context: Context, port: str, serve: Serve, sock: RawSocket, address: str
    ) -> None:
        super().__init__(address)
        self._gate, self._serve, self._socket, self._address = context.gate, serve, sock, address
        self.arrival, self.taken = (port, sock, address), b""
        self._owns_socket = True
        self._readable = self.when_readable(sock.fileno(), Readable())
        self._readable.arm()
        self.after(HEADER_TIMEOUT, Overdue())
        self._gate.count(host_of(address), 1)

    def on_stop(self) -> None:
        if self._owns_socket:
            self._gate.count(host_of(self._address), -1)
            self._socket.close()

    @handles(Readable)
    def _read(self, _: Readable) -> None:
        try:
            header = self._take_header()
        except BlockingIOError:
            header = None
        except OSError, EOFError:  # such as a health check that only connects
            self.exit()
            return
        except PeerError as error:
            self._close(str(error), self._address)
            return
        if header is None:
            self._readable.arm()
        else:
            self._pass_on(str(header.client or self._address))

    @handles(Overdue)
    def _give_up(self, _: Overdue) -> None:
        self._close(f"no whole PROXY header came in {HEADER_TIMEOUT:g} s", self._address)

    def _take_header(self) -> Header | None:
        if not (waiting := self._socket.recv(SIZE_LIMIT, socket.MSG_PEEK)):
            raise EOFError
        header = parse_header(self.taken + waiting)
        # Half a header is taken too, or the socket would stay readable and the loop spin.
        count = len(waiting) if header is None else header.size - len(self.taken)
        self.taken += self._socket.recv(count)
        return header

    def _pass_on(self, client: str) -> None:
        self.cancel_triggers()
        self.exit()
        self._owns_socket = False
        self._gate.count(host_of(self._address), -1)
        try:
            self._serve(self._socket, client)
        except PeerError as error:
            self._close(str(error), client)
            self._socket.close()

    def _close(self, reason: str, peer: str) -> None:
        log.warning("closed a connection: %s", reason, extra={"peer": peer})
        self.exit()
