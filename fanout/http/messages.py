"""HTTP requests and responses, with no I/O."""

import functools
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from email.utils import formatdate
from http import HTTPStatus

import httptools

from fanout.delivery.broadcast import SharedFile
from fanout.errors import UNLISTED_PROXY
from fanout.proxy.header import SIGNATURES

REQUEST_LIMIT = 16 << 10
HEAD_END = b"\r\n\r\n"
TEXT = "text/plain; charset=utf-8"
NO_STORE = "no-store"
ERROR_HEADERS = {
    HTTPStatus.UNAUTHORIZED: b"WWW-Authenticate: Bearer\r\n",
    HTTPStatus.METHOD_NOT_ALLOWED: b"Allow: GET, HEAD\r\n",
    HTTPStatus.SERVICE_UNAVAILABLE: b"Retry-After: 2\r\n",
}


class HttpError(Exception):
    """The client is told the text, which never quotes what it sent."""

    def __init__(self, status: HTTPStatus, text: str = "") -> None:
        super().__init__(text or status.phrase.lower())
        self.status = status


@dataclass(slots=True)
class Request:
    method: bytes
    path: bytes
    query: bytes
    headers: dict[bytes, bytes]
    """By their names in lower case. The values of a repeated header are joined with commas."""
    version: str
    keeps_alive: bool


@dataclass(slots=True)
class Response:
    body: bytes = b""
    content_type: str = TEXT
    cache: str = NO_STORE
    status: HTTPStatus = HTTPStatus.OK
    headers: bytes = b""
    """Whole lines."""
    length: int | None = None
    """Of the body and `rest` together, if there is a rest."""
    rest: Iterator[bytes] | None = None
    """Asked for its next piece once the last is sent. It may wait, and may raise OSError."""
    file: SharedFile | None = None
    """A copy of the body that the kernel can send from."""

    def head(self, keeps_alive: bool) -> bytes:
        length = len(self.body) if self.length is None else self.length
        opening = open_head(
            self.status, self.content_type, self.cache, keeps_alive, int(time.time())
        )
        return b"%b%bContent-Length: %d\r\n\r\n" % (opening, self.headers, length)


def refusal(status: HTTPStatus, text: str) -> Response:
    return Response(f"{text}\n".encode(), status=status, headers=ERROR_HEADERS.get(status, b""))


@functools.lru_cache(maxsize=64)
def open_head(status: HTTPStatus, content_type: str, cache: str, stays: bool, now: int) -> bytes:
    return (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nDate: {formatdate(now, usegmt=True)}\r\n"
        f"Content-Type: {content_type}\r\nCache-Control: {cache}\r\n"
        f"X-Content-Type-Options: nosniff\r\nConnection: {'keep-alive' if stays else 'close'}\r\n"
    ).encode()


class RequestReader:
    """Bytes in, requests out. The `on_` methods are the parser's callbacks.

    A body is framed and discarded, since no route takes one.
    """

    def __init__(self) -> None:
        self.requests: deque[Request] = deque()
        self.unfinished = b""
        """The input after the last complete request. A new reader resumes from these bytes."""
        self.error: HttpError | None = None
        """The response to `unfinished` if that is invalid. It follows those to `requests`."""
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._body_bytes_left: int | None = None
        """None in the head, and 0 in a chunked body."""
        self._is_last_request = False
        self._parser = httptools.HttpRequestParser(self)

    def close(self) -> None:
        del self._parser  # the two refer to each other, and full collections are rare

    def feed(self, data: bytes) -> None:
        """The parser reports no offsets, so it gets pieces that end wherever a request could."""
        if self.error or self._is_last_request:
            return
        buffer, request_start, offset = self.unfinished + data, 0, len(self.unfinished)
        try:
            while offset < len(buffer) and not self._is_last_request:
                if self._body_bytes_left:
                    end = min(len(buffer), offset + self._body_bytes_left)
                else:
                    index = buffer.find(HEAD_END, max(request_start, offset - len(HEAD_END) + 1))
                    end = len(buffer) if index < 0 else index + len(HEAD_END)
                request_count, piece_end = (
                    len(self.requests),
                    min(end, request_start + REQUEST_LIMIT),
                )
                self._parse_piece(buffer, request_start, offset, piece_end)
                if end - request_start + (self._body_bytes_left or 0) > REQUEST_LIMIT:
                    raise self._make_size_error()
                offset = end
                if len(self.requests) > request_count:
                    request_start = end
        except HttpError as error:
            self.error = error.with_traceback(None)
        self.unfinished = b"" if self._is_last_request else buffer[request_start:]

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._body_bytes_left is None:  # a trailer must not replace a header
            headers, name = self._headers, name.lower()
            headers[name] = b"%b, %b" % (headers[name], value) if name in headers else value

    def on_headers_complete(self) -> None:
        self._body_bytes_left = int(self._headers.get(b"content-length", 0))

    def on_body(self, piece: bytes) -> None:
        if self._body_bytes_left:
            self._body_bytes_left -= len(piece)

    def on_message_complete(self) -> None:
        parser, url = self._parser, httptools.parse_url(self._url)
        # After an Upgrade header, which we may ignore, the parser frames no body.
        self._is_last_request = not parser.should_keep_alive() or parser.should_upgrade()
        self.requests.append(
            Request(
                parser.get_method(),
                url.path or b"/",
                url.query or b"",
                self._headers,
                parser.get_http_version(),
                not self._is_last_request,
            )
        )
        self._url, self._headers, self._body_bytes_left = b"", {}, None

    def _parse_piece(self, buffer: bytes, request_start: int, start: int, end: int) -> None:
        try:
            self._parser.feed_data(buffer[start:end])
        except httptools.HttpParserUpgrade:
            pass
        except httptools.HttpParserError:
            is_proxy_header = buffer.startswith(SIGNATURES, request_start)
            text = UNLISTED_PROXY if is_proxy_header else "this is not a valid HTTP request"
            raise HttpError(HTTPStatus.BAD_REQUEST, text) from None

    def _make_size_error(self) -> HttpError:
        if self._body_bytes_left is None:
            status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        else:
            status = HTTPStatus.CONTENT_TOO_LARGE
        return HttpError(status, f"the request is over {REQUEST_LIMIT} bytes")
