"""One client's non-blocking socket."""

import contextlib
import errno
import os
import select
import socket
import struct

from fanout.errors import PeerError
from fanout.rtmp.client import StatusError
from loadgen.messages import Call, clock
from loadgen.target import Target

FAULTS = (OSError, EOFError, PeerError, StatusError)
HANG_UPS = (EOFError, ConnectionResetError, BrokenPipeError)
NO_TIME_WAIT = struct.pack("ii", 1, 0)
NARROW_BUFFER = 16 << 10
"""For slow and frozen viewers, or the kernel would do their reading for a long while."""
SHORTAGES = {
    errno.EMFILE: "out of descriptors: raise `ulimit -n` or add --processes",
    errno.ENFILE: "out of descriptors: raise the sysctl fs.file-max",
    errno.EADDRNOTAVAIL: "out of local ports: widen the sysctl net.ipv4.ip_local_port_range, "
    "or run on more machines",
}


def explain(fault: Exception, target: Target) -> str:
    if isinstance(fault, StatusError):
        return f"the server said {target.safe(str(fault))}"
    if isinstance(fault, HANG_UPS):
        return "the server closed the connection"
    if isinstance(fault, OSError) and fault.errno:
        return SHORTAGES.get(fault.errno) or os.strerror(fault.errno).lower()
    return str(fault)


def silence(awaited: str, timeout: float) -> TimeoutError:
    hint = ": is the stream published?" if awaited == "media" else ""
    return TimeoutError(f"no {awaited} within {timeout / 1000:g} s{hint}")


class Connection:
    __slots__ = ("call", "fd", "interest", "poller", "reads", "socket", "unsent")

    def __init__(self, poller: select.epoll, ip: str, port: int, is_narrow: bool = False) -> None:
        """Raises OSError."""
        family = socket.AF_INET6 if ":" in ip else socket.AF_INET
        self.socket = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.poller, self.fd, self.unsent = poller, self.socket.fileno(), b""
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Or churn would use up the local ports within a minute.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_TIME_WAIT)
        if is_narrow:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, NARROW_BUFFER)
        opened = clock()
        if (code := self.socket.connect_ex((ip, port))) not in (0, errno.EINPROGRESS):
            self.socket.close()
            raise OSError(code, os.strerror(code))
        self.call = Call(port, self.socket.getsockname()[1], opened)
        self.reads, self.interest = True, select.EPOLLOUT
        poller.register(self.fd, self.interest)

    def send(self, data: bytes = b"") -> None:
        """Send what the socket takes, and wait for room for the rest. Raises OSError."""
        self.unsent += data
        if self.unsent:
            with contextlib.suppress(BlockingIOError):
                self.unsent = self.unsent[self.socket.send(self.unsent) :]
        interest = select.EPOLLIN if self.reads else select.EPOLLRDHUP
        if self.unsent and self.reads:
            interest |= select.EPOLLOUT
        if interest != self.interest:
            self.interest = interest
            self.poller.modify(self.fd, interest)
