"""Records and sockets over a Unix stream socket, without ever blocking."""

import array
import contextlib
import os
import socket
from collections import deque
from collections.abc import Iterator
from typing import Any

import gevent.monkey

from actors.wire import RawSocket

READ_SIZE = 1 << 16
LENGTH_SIZE = 4
_epoll = gevent.monkey.get_original("select", "epoll")


class Pipe:
    def __init__(self, sock: RawSocket, arrived_sockets: deque[RawSocket | None]) -> None:
        sock.setblocking(False)
        self.socket = sock
        self.unsent = bytearray()
        self._unsent_sockets: deque[RawSocket] = deque()
        self.may_have_more = False
        """Whether the last read stopped at a socket or at its size, and not for lack of bytes."""
        self._received = bytearray()
        self._arrived_sockets = arrived_sockets

    def queue(self, record: bytes, sockets: list[RawSocket]) -> None:
        """The sockets arrive no later than the record, and are closed here once sent."""
        self.unsent += len(record).to_bytes(LENGTH_SIZE)
        self.unsent += record
        for sock in sockets:
            _stop_polling(sock)
            self._unsent_sockets.append(sock)

    def flush(self) -> bool:
        """True once all is sent. Raises OSError if the peer is gone."""
        try:
            while self._unsent_sockets:
                # Each rides on a byte of its own, so that it is ahead of its record, and so that
                # a receiver with no descriptor to spare knows how many it has lost.
                fd = array.array("i", [self._unsent_sockets[0].fileno()])
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, fd)
                self.socket.sendmsg([self.unsent[:1]], [rights], socket.MSG_NOSIGNAL)
                del self.unsent[:1]
                self._unsent_sockets.popleft().close()
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            return False
        return True

    def read(self) -> Iterator[bytearray]:
        """The records that one read completes. Raises OSError if the peer is gone."""
        self.may_have_more = False
        try:
            data, extras, flags, _ = self.socket.recvmsg(
                READ_SIZE, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC
            )
        except BlockingIOError:
            return
        if not data:
            raise ConnectionError("the process has ended")
        self.may_have_more = len(data) == READ_SIZE or bool(extras or flags & socket.MSG_CTRUNC)
        if flags & socket.MSG_CTRUNC:
            self._arrived_sockets.append(None)
        elif extras:
            self._arrived_sockets.append(_adopt(array.array("i", extras[0][2])[0]))
        received = self._received
        received += data
        while len(received) >= LENGTH_SIZE:
            end = LENGTH_SIZE + int.from_bytes(received[:LENGTH_SIZE])
            if len(received) < end:
                return
            record = received[LENGTH_SIZE:end]
            del received[:end]
            yield record

    def close(self) -> None:
        for sock in (self.socket, *self._unsent_sockets, *filter(None, self._arrived_sockets)):
            sock.close()


def _adopt(fd: int) -> RawSocket:
    sock = RawSocket(fileno=fd)
    sock.setblocking(False)
    return sock


def _stop_polling(sock: RawSocket) -> None:
    """libev counts on closing to do this, which fails while another process has the socket.

    It would then rebuild its whole epoll set, which takes long with thousands of sockets.
    """
    loop: Any = gevent.get_hub().loop
    with contextlib.suppress(OSError), _epoll.fromfd(os.dup(loop.fileno())) as poller:
        poller.unregister(sock.fileno())
