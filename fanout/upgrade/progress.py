"""Workers report progress to the old master, whose timeout restarts at each report."""

import _socket
import contextlib
import socket
from collections.abc import Callable, Iterator
from time import monotonic

import gevent.socket

from actors import RawSocket
from fanout.errors import UserError

REPORT_INTERVAL = 0.1


class ProgressReporter:
    def __init__(self, sock: RawSocket, send_heartbeat: Callable[[], None]) -> None:
        self._socket, self._send_heartbeat, self._next_report_at = sock, send_heartbeat, 0.0

    def report_progress(self) -> None:
        """Call it often. Raises ConnectionError once the old master has stopped waiting."""
        if (now := monotonic()) >= self._next_report_at:
            self._next_report_at = now + REPORT_INTERVAL
            self._send_heartbeat()
            with contextlib.suppress(BlockingIOError):
                self._socket.send(b".", socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

    def close(self) -> None:
        self._socket.close()


@contextlib.contextmanager
def require_progress(timeout: float, error: UserError) -> Iterator[RawSocket]:
    """Raises `error` in the block after `timeout` without a report. Yields the reporters' end."""
    receiver, sender = _socket.socketpair()
    caller, is_active = gevent.getcurrent(), True

    def receive_reports() -> None:
        with contextlib.suppress(TimeoutError):
            while True:
                gevent.socket.wait_read(receiver.fileno(), timeout, TimeoutError())
                receiver.recv(4096)
        gevent.get_hub().loop.run_callback(raise_error)

    def raise_error() -> None:
        if is_active:
            caller.throw(error)

    with contextlib.closing(receiver), contextlib.closing(sender):
        monitor = gevent.spawn(receive_reports)
        try:
            yield sender
        finally:
            is_active = False
            monitor.kill()
