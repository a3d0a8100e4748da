"""Passes typed values, with their sockets, between processes that run different code."""

import _socket
import array
import os
import socket
from collections.abc import Callable
from typing import Any, Self

import gevent.socket
from msgspec import msgpack

from actors import RawSocket, Ref, named
from fanout import linux
from fanout.upgrade.buffers import BufferReader, BufferWriter, Bulk

MOST_FDS = 250
"""In one packet. Several senders may share a hatch if each value fits in one."""
TRAILER_SIZE = 8
"""A value's file holds its large buffers, its msgpack, and then the offset of that msgpack."""
Wait = Callable[[int, bool], None]
"""Takes a descriptor, and whether it is to be written."""


def wait_in_turn(fd: int, to_write: bool) -> None:
    (gevent.socket.wait_write if to_write else gevent.socket.wait_read)(fd)


class Hatch:
    """Its methods raise OSError, or EOFError once the other side has gone.

    The sender keeps its sockets, since it may have to carry on. Refs do not cross.
    """

    def __init__(
        self,
        sock: RawSocket,
        wait: Wait = wait_in_turn,
        report_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self.socket, self._wait, self._report_progress = sock, wait, report_progress
        sock.setblocking(False)

    @classmethod
    def pair(cls) -> tuple[Self, RawSocket]:
        ours, theirs = _socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        return cls(ours), theirs

    def close(self) -> None:
        self.socket.close()

    def send(self, value: object) -> None:
        fds = [linux.memfd_create("handover")]

        def encode_custom(handle: Any) -> Any:
            if isinstance(handle, Bulk):
                return buffers.extract_buffers(handle)
            if not isinstance(handle, Ref):
                fds.append(handle.fileno())
            return len(fds) - 2

        with open(fds[0], "wb") as file:  # noqa: PTH123
            buffers = BufferWriter(file, self._report_progress)
            file.write(msgpack.encode(value, enc_hook=encode_custom))
            file.write(buffers.size.to_bytes(TRAILER_SIZE))
            file.flush()
            for at in range(0, len(fds), MOST_FDS):
                rights = array.array("i", fds[at : at + MOST_FDS])
                is_last = bytes([at + MOST_FDS >= len(fds)])
                packet = [is_last], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)]
                self._persist(True, self.socket.sendmsg, *packet, socket.MSG_NOSIGNAL)

    def receive(self, type: Any) -> Any:
        """May also raise msgspec.MsgspecError."""
        fds, is_last, room = array.array("i"), False, socket.CMSG_SPACE(4 * MOST_FDS)
        while not is_last:
            arguments = 1, room, socket.MSG_CMSG_CLOEXEC
            data, extras, flags, _ = self._persist(False, self.socket.recvmsg, *arguments)
            if not data:
                raise EOFError
            if flags & socket.MSG_CTRUNC:
                raise OSError("there are too few file descriptors")
            fds.frombytes(extras[0][2])
            is_last = bool(data[0])

        def handle(wanted: Any, number: int) -> Any:
            if wanted is Ref:
                return named("nobody")
            sock = RawSocket(fileno=fds[number + 1])
            sock.setblocking(False)
            return sock

        with open(fds[0], "rb") as file:  # noqa: PTH123
            end = file.seek(-TRAILER_SIZE, os.SEEK_END)
            start = file.seek(int.from_bytes(file.read()))
            read_buffer = BufferReader(fds[0], self._report_progress).read_buffer
            packed = file.read(end - start)
            return msgpack.decode(packed, type=type, dec_hook=handle, ext_hook=read_buffer)

    def _persist[T](self, to_write: bool, call: Callable[..., T], *arguments: Any) -> T:
        self._report_progress()
        while True:
            try:
                return call(*arguments)
            except BlockingIOError:
                self._wait(self.socket.fileno(), to_write)
