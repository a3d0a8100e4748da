"""One HTTP client, whose requests are answered in turn."""

import logging
import os
import socket
from collections.abc import Iterator
from http import HTTPStatus
from time import monotonic

from msgspec import Struct

from actors import Actor, RawSocket, Readable, SocketWatch, Writable, handles
from fanout.address import host_of
from fanout.delivery.broadcast import SharedFile
from fanout.errors import BusyError, PeerError
from fanout.http.messages import REQUEST_LIMIT, HttpError, Request, RequestReader, Response, refusal

log = logging.getLogger("fanout")
REQUEST_TIMEOUT, IDLE_TIMEOUT, FAREWELL_TIMEOUT = 10.0, 75.0, 2.0
SEND_TIMEOUT = 30.0
URL_LIMIT = 4 << 10
"""A viewer's query is kept, parsed, while it watches, and a playlist repeats it on each line."""
METHODS = (b"GET", b"HEAD", b"OPTIONS")
WRITABLE = Writable()


class Exchange(Struct):
    """A connection as plain data, but for the `rest` of its answer."""

    socket: RawSocket
    address: str
    requests: list[Request]
    unfinished: bytes
    unsent: bytes
    stays: bool
    is_proxied: bool = False
    """Whether the connection began with a PROXY header."""


class Overdue:
    weight = 0
    """No backlog, since it may come while a request waits for a stream's first segment."""


class HttpConnection(Actor):
    """It reads nothing while an answer is unsent, so a client can make it hold only one."""

    kind = "http"

    def __init__(self, sock: RawSocket, address: str) -> None:
        super().__init__(address)
        self.socket, self.address = sock, address
        self.owns_socket = self._stays = True
        self.is_proxied = False
        self.client_host = host_of(address)
        """The IP address behind the latest request, which a listed cache may have forwarded."""
        self._reader = RequestReader()
        self._head, self._body, self._sent = b"", b"", 0
        self._file: SharedFile | None = None
        self.rest: Iterator[bytes] | None = None
        self._readable = self.when_readable(sock.fileno(), Readable())
        self._writable: SocketWatch | None = None
        self._readable.arm()
        self._due = self._timer_due = monotonic() + REQUEST_TIMEOUT
        self._timer = self.after(REQUEST_TIMEOUT, Overdue())

    def answer(self, request: Request) -> Response | None:
        """May wait, and may raise HttpError or PeerError. None means that it has left."""
        raise NotImplementedError

    def common_headers(self, request: Request) -> bytes:
        return b""

    def save(self) -> Exchange:
        """A request whose answer is being waited for counts as unanswered."""
        reader, unsent = self._reader, self._head + self._body[self._sent :]
        requests = list(reader.requests)
        return Exchange(
            self.socket,
            self.address,
            requests,
            reader.unfinished,
            unsent,
            self._stays,
            self.is_proxied,
        )

    def resume(self, exchange: Exchange, rest: Iterator[bytes] | None) -> None:
        self._body, self.rest, self._stays = exchange.unsent, rest, exchange.stays
        self.is_proxied = exchange.is_proxied
        if exchange.stays:
            self._reader.feed(exchange.unfinished)
        self._reader.requests.extend(exchange.requests)
        if exchange.unsent or rest or exchange.requests or self._reader.error or not self._stays:
            self._readable.cancel()
            self.mailbox.signal(WRITABLE)
        elif not exchange.unfinished:
            self._expect(monotonic() + IDLE_TIMEOUT)

    def on_stop(self) -> None:
        self._reader.close()
        if self.owns_socket:
            self.socket.close()

    @handles(Readable)
    def _read(self, _: Readable) -> None:
        reader = self._reader
        try:
            data = self.socket.recv(REQUEST_LIMIT)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                self._readable.arm()
                return
            data = b""
        if not data:
            self.exit()
        elif not self._stays:
            self._readable.arm()
        else:
            reader.feed(data)
            if reader.requests or reader.error:
                self._write(WRITABLE)
            else:
                self._expect(min(self._due, monotonic() + REQUEST_TIMEOUT))
                self._readable.arm()

    @handles(Writable)
    def _write(self, _: Writable) -> None:
        requests, error = self._reader.requests, self._reader.error
        if self._stays and not (self._head or self._body or self.rest):
            if requests:
                if not self._take(requests[0]):
                    return
            elif error is not None:
                log.warning("refused a request: %s", error, extra={"peer": self.address})
                self._begin(refusal(error.status, str(error)), stays=False)
        try:
            is_done = self._send()
            if is_done and not self._stays:
                self.socket.shutdown(socket.SHUT_WR)  # closing first could lose the answer
        except BlockingIOError:
            is_done = False
        except OSError:
            self.exit()
            return
        if not is_done or ((requests or error) and self._stays):
            self._expect(monotonic() + SEND_TIMEOUT)
            self._writable = self._writable or self.when_writable(self.socket.fileno(), WRITABLE)
            self._writable.arm()
        else:
            patience = REQUEST_TIMEOUT if self._reader.unfinished else IDLE_TIMEOUT
            self._expect(monotonic() + (patience if self._stays else FAREWELL_TIMEOUT))
            self._readable.arm()

    @handles(Overdue)
    def _check_time(self, overdue: Overdue) -> None:
        if (left := self._due - monotonic()) > 0:
            self._timer_due, self._timer = self._due, self.after(left, overdue)
            return
        if self._stays and (self._body or self._reader.unfinished):
            cause = "it took no data for" if self._body else "its request took over"
            seconds = SEND_TIMEOUT if self._body else REQUEST_TIMEOUT
            log.warning("closed a client: %s %g s", cause, seconds, extra={"peer": self.address})
        self.exit()

    def _expect(self, due: float) -> None:
        """Most requests only put the deadline off, which needs no new timer."""
        self._due = due
        if due < self._timer_due:
            self._timer.cancel()
            self._timer_due, self._timer = due, self.after(max(0, due - monotonic()), Overdue())

    def _take(self, request: Request) -> bool:
        try:
            if request.method not in METHODS:
                raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED)
            if len(request.path) + len(request.query) > URL_LIMIT:
                raise HttpError(
                    HTTPStatus.REQUEST_URI_TOO_LONG, f"the URL is over {URL_LIMIT} bytes"
                )
            if (response := self.answer(request)) is None:
                return False
        except HttpError as error:
            response = refusal(error.status, str(error))
        except PeerError as error:
            log.warning("refused a client: %s", error, extra={"peer": self.address})
            is_busy = isinstance(error, BusyError)
            response = refusal(HTTPStatus(503 if is_busy else 403), str(error))
            request.keeps_alive &= not is_busy
        self._reader.requests.popleft()
        response.headers += self.common_headers(request)
        self._begin(response, request.keeps_alive)
        if request.method == b"HEAD":
            self._body, self._file, self.rest = b"", None, None
        return True

    def _begin(self, response: Response, stays: bool) -> None:
        self._head, self._body, self._sent = response.head(stays), response.body, 0
        self._file, self.rest, self._stays = response.file, response.rest, stays

    def _send(self) -> bool:
        """One try. True once the whole answer is out."""
        fd = self.socket.fileno()
        if not self._body and self.rest is not None:
            self._body = next(self.rest, b"")
            self.rest = self.rest if self._body else None
        head, body, sent = self._head, self._body, self._sent
        if self._file is None:
            count = os.writev(fd, (head, memoryview(body)[sent:] if sent else body))
            self._head, sent = head[count:], sent + max(0, count - len(head))
        else:
            if head:
                self._head = head[self.socket.send(head, socket.MSG_MORE) :]
            if not self._head:
                sent += os.sendfile(fd, self._file.fd, sent, len(body) - sent)
        if self._head or sent < len(body):
            self._sent = sent
            return False
        self._body, self._sent, self._file = b"", 0, None
        return self.rest is None
