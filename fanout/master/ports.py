"""Opens the listening sockets: one for each worker, among which the kernel spreads clients."""

import socket
from typing import Self

from actors import RawSocket
from fanout import tcp
from fanout.address import Address
from fanout.errors import UserError

BACKLOG = 65535


class Port:
    def __init__(self, name: str, sockets: list[RawSocket]) -> None:
        self.name, self.sockets = name, sockets
        self.address = Address(*sockets[0].getsockname()[:2])

    @classmethod
    def open(cls, setting: str, wanted: str, count: int) -> Self:
        try:
            found = socket.getaddrinfo(*Address.parse(wanted), type=socket.SOCK_STREAM)
            family, _, _, _, where = min(found, key=lambda entry: entry[0])  # IPv4 first
            # A shared port would silently join another server's, so first bind it unshared.
            probe = _bind(family, where, shared=False)
            where = probe.getsockname()
            probe.close()
            port = cls(setting, [_bind(family, where, shared=True) for _ in range(count)])
            port.listen()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot listen on {wanted} (--{setting}): {cause}") from None
        return port

    def widen(self, count: int) -> None:
        """It never narrows, since closing a socket would reset the clients that queue there."""
        first = self.sockets[0]
        while len(self.sockets) < count:
            self.sockets.append(_bind(first.family, first.getsockname(), shared=True))

    def listen(self) -> None:
        for sock in self.sockets:
            sock.listen(BACKLOG)


def _bind(family: int, where: tuple[object, ...], shared: bool) -> RawSocket:
    sock = RawSocket(family, socket.SOCK_STREAM)
    sock.setblocking(False)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
    tcp.tune(sock)
    sock.bind(where)
    return sock
