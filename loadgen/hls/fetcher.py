"""One viewer's requests, one at a time, on a connection that is kept alive."""

import functools
import select
import socket
import string
from collections import deque
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from fanout.address import Address
from fanout.errors import PeerError
from loadgen.connection import HANG_UPS, Connection
from loadgen.formats.base import LARGEST
from loadgen.formats.http import UNTIL_CLOSED, Response, request
from loadgen.messages import Call
from loadgen.target import PORTS, Target

REDIRECTS = (301, 302, 303, 307, 308)
MOST_REDIRECTS, MOST_COOKIES = 5, 50
USUAL_HEAD = 1024


class Url(NamedTuple):
    address: Address
    path: str
    """With the query."""

    def join(self, reference: str) -> Url:
        # Without the viewer's own query, so that all viewers share the answer.
        return _join(self.address, self.path.partition("?")[0], reference)


@functools.lru_cache(4096)
def _join(address: Address, path: str, reference: str) -> Url:
    try:
        parts = urlsplit(urljoin(f"http://{address}{path}", reference))
        port = parts.port or PORTS["http"]
    except ValueError:
        raise PeerError("the server gave a malformed URL") from None
    if parts.scheme != "http" or parts.hostname != address.host:
        raise PeerError("the server pointed to another host or scheme, which gets no load")
    path = f"{parts.path or '/'}?{parts.query}".removesuffix("?")
    return Url(Address(address.host, port), quote(path, string.punctuation))


class Fetcher:
    def __init__(self, poller: select.epoll, target: Target, is_narrow: bool) -> None:
        self._poller, self._ip, self._is_narrow = poller, target.ip, is_narrow
        self.connection: Connection | None = None
        self.calls: deque[Call] = deque(maxlen=2)
        self.url = Url(target.address, "/")
        """Of the latest request, after any redirects."""
        self.response: Response | None = None
        """The one that is awaited."""
        self._cookies: dict[str, str] = {}
        self._body: list[bytes] = []
        self._received = self._redirects = 0
        self._is_reused = self._skims = False

    def get(self, url: Url, skims: bool = False) -> None:
        """With `skims`, most of the body may be left out. Raises OSError."""
        if url.address != self.url.address:
            self.close()
        self.url, self.response, self._body, self._received = url, Response(), [], 0
        self._is_reused, self._skims = self.connection is not None, skims
        if self.connection is None:
            self.connection = Connection(self._poller, self._ip, url.address.port, self._is_narrow)
            self.calls.append(self.connection.call)
        try:
            self.connection.send(
                request(str(url.address), url.path, "; ".join(self._cookies.values()))
            )
        except HANG_UPS:
            self._on_hang_up()

    def read(self, buffer: memoryview) -> tuple[Response, bytes] | None:
        """Returns the response and its body once they are whole. Raises the FAULTS."""
        if self.connection is None:
            return None
        response, sock = self.response, self.connection.socket
        discards = self._skims and response and response.left > 0 and not response.is_chunked
        try:
            if discards:
                size = sock.recv_into(buffer, 0, socket.MSG_TRUNC)
            else:
                size = sock.recv_into(buffer, USUAL_HEAD * (self._skims and not self._received))
        except BlockingIOError:
            self.connection.send()
            return None
        except ConnectionResetError:
            self._on_hang_up()
            return None
        if response is None or not size:
            if response is None or response.left != UNTIL_CLOSED:
                self._on_hang_up()
                return None
            response.is_whole, response.keeps_alive = True, False
        else:
            self._received += size
            if discards:
                response.count(size)
            else:
                self._body.append(response.feed(bytes(buffer[:size])))
            if self._received > LARGEST:
                raise PeerError("a response has no end")
        if response.is_whole:
            return self._finish(response)
        return self.read(buffer) if self._skims and self._received == USUAL_HEAD else None

    def close(self) -> None:
        if self.connection is not None:
            self.connection.socket.close()
            self.connection = None

    def _on_hang_up(self) -> None:
        """A server may close an idle connection just as a request is on its way."""
        self.close()
        if self.response is not None:
            if self._received or not self._is_reused:
                raise EOFError
            self.get(self.url, self._skims)

    def _finish(self, response: Response) -> tuple[Response, bytes] | None:
        body, self._body, self.response = b"".join(self._body), [], None
        for cookie in response.cookies:
            if len(self._cookies) < MOST_COOKIES:
                self._cookies[cookie.partition("=")[0]] = cookie
        if not response.keeps_alive:
            self.close()
        if response.status in REDIRECTS and self._redirects < MOST_REDIRECTS:
            self._redirects += 1
            self.get(self.url.join(response.headers.get("location", "")), self._skims)
            return None
        self._redirects = 0
        return response, body
