"""The worker's end of a process in which av reads a source."""

import os
import signal
import socket

import gevent

from actors import RawSocket, Ref
from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.process import spawn_module
from fanout.relay.line import READ_SIZE, Opened, RelayError
from fanout.relay.url import Url
from fanout.rtmp.payloads import TAG_HEADER, TAG_TRAILER, unwrap

EXIT_TIMEOUT = 1.0


class Tap:
    """Used like a `Line`. The process ends when its socket is closed, even if av hangs."""

    def __init__(self, owner: Ref, url: Url) -> None:
        """Raises OSError."""
        self._url, self._unread = url, bytearray()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(url.text.encode() + b"\0")  # others could read an argument
            pid = spawn_module("fanout.relay.source", stdio={0: theirs.fileno()})
            self._socket = RawSocket(fileno=ours.detach())
        self._reaper = gevent.spawn(os.waitpid, pid, 0)
        self._socket.setblocking(False)
        owner.tell(Opened(self))

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def read(self) -> list[Frame] | None:
        """None if nothing has come. Raises RelayError."""
        try:
            data = self._socket.recv(READ_SIZE)
        except BlockingIOError:
            return None
        except OSError:
            data = b""
        unread, frames = self._unread, list[Frame]()
        unread += data
        while len(unread) >= (end := TAG_HEADER + int.from_bytes(unread[1:4])) + TAG_TRAILER:
            kind, body = unread[0], bytes(unread[TAG_HEADER:end])
            if kind not in (AUDIO, VIDEO, DATA):  # the last tag, whose text says why
                if frames:
                    break
                raise RelayError(self._url.scrub(body.decode(errors="replace")))
            frames += unwrap(kind, int.from_bytes(unread[7:8] + unread[4:7]), body)
            del unread[: end + TAG_TRAILER]
        if not data and not frames:
            raise RelayError(f"the process that reads it {self._describe_exit()}")
        return frames

    def _describe_exit(self) -> str:
        """Waits up to EXIT_TIMEOUT, since the socket closes before the status is available."""
        self._reaper.join(EXIT_TIMEOUT)
        if self._reaper.value is None:
            return "closed its socket"
        status = os.waitstatus_to_exitcode(self._reaper.value[1])
        if status >= 0:
            return f"exited with status {status}"
        name = signal.Signals(-status).name if -status in signal.Signals else f"signal {-status}"
        return f"was killed by {name}"
