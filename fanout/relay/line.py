"""An RTMP or RTMPS connection that we open. Once it is open, nothing here waits."""

import contextlib
import functools
import socket
import ssl
from collections.abc import Iterator
from typing import cast

import gevent

from actors import RawSocket, Ref
from fanout import tcp
from fanout.errors import PeerError
from fanout.media.frame import Frame
from fanout.relay.saved import SavedLine
from fanout.relay.url import Url
from fanout.rtmp.client import Client, StatusError
from fanout.threads import off_loop

OPEN_TIMEOUT = 5.0
OPENING_LIMIT = 1 << 20
READ_SIZE = 32 << 10


class RelayError(Exception):
    """Its text is free of secrets."""


class RefusedError(RelayError):
    """The other server is there, and says no."""


class ForbiddenError(RefusedError):
    """It would give us the stream, but we may not pass it on."""


class Opened:
    def __init__(self, line: object, error: RelayError | None = None) -> None:
        self.line, self.error = line, error


class Line:
    """Its owner gets one `Opened`, unless it is a saved one. The other methods raise RelayError."""

    def __init__(
        self, owner: Ref, url: Url, publishes: bool, saved: SavedLine | None = None
    ) -> None:
        app, name = url.split()
        self.session = Client(app=app, url=f"{url}/{app}", name=name, publishes=publishes)
        self.socket: socket.socket | None = None
        self._url = url
        self._early: list[Frame] = []
        self._opening = gevent.Greenlet(lambda: owner.tell(Opened(self, self._open())))
        if saved is None:
            self._opening.start()
        else:
            self.session, self.socket = saved.session, socket.socket(fileno=saved.socket.detach())
            self.socket.setblocking(False)

    def save(self) -> SavedLine | None:
        """TLS cannot be handed to another process."""
        is_movable = self.socket is not None and self._url.scheme == "rtmp"
        return SavedLine(cast(RawSocket, self.socket), self.session) if is_movable else None

    def fileno(self) -> int:
        assert self.socket is not None
        return self.socket.fileno()

    def close(self) -> None:
        self._opening.kill(block=False)
        if self.socket is not None:
            self.socket.close()

    def read(self) -> list[Frame] | None:
        """None if nothing has come."""
        if self._early:
            frames, self._early = self._early, []
            return frames
        with self._explained(), contextlib.suppress(BlockingIOError, ssl.SSLWantReadError):
            return self._receive()
        return None

    def write(self, data: bytes | memoryview) -> int:
        assert self.socket is not None
        with self._explained(), contextlib.suppress(BlockingIOError, ssl.SSLWantReadError):
            return self.socket.send(data)
        return 0

    def _open(self) -> RelayError | None:
        url, session = self._url, self.session
        late = RelayError(f"it did not answer in {OPEN_TIMEOUT:g} s")
        try:
            with gevent.Timeout(OPEN_TIMEOUT, late), self._explained():
                sock = self.socket = socket.create_connection((url.host, url.port))
                tcp.tune(sock)
                if url.scheme == "rtmps":
                    sock = self.socket = _tls().wrap_socket(sock, server_hostname=url.host)
                while not session.started and not self._early:
                    if session.received > OPENING_LIMIT:
                        raise PeerError("it sends much, and no answer")
                    sock.sendall(session.outgoing)
                    session.outgoing = b""
                    self._early += self._receive()
                sock.setblocking(False)
        except RelayError as error:
            return error
        return None

    def _receive(self) -> list[Frame]:
        assert self.socket is not None
        if not (data := self.socket.recv(READ_SIZE)):
            raise PeerError("it closed the connection")
        frames: list[Frame] = []
        self.session.feed(data)
        self.session.read(frames)
        if len(self.session.outgoing) > OPENING_LIMIT:
            raise PeerError("it reads no replies")
        return frames

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise RelayError(f"its certificate is not trusted: {error.verify_message}") from None
        except StatusError as error:
            kind = RefusedError if error.is_refusal else RelayError
            raise kind(f"it said: {self._url.scrub(str(error))}") from None
        except (OSError, UnicodeError, PeerError) as error:
            cause = getattr(error, "reason", None) or getattr(error, "strerror", None) or error
            raise RelayError(str(cause)) from None


@functools.cache
def _tls() -> ssl.SSLContext:
    context: ssl.SSLContext = off_loop(ssl.create_default_context)  # it reads the certificates
    return context
