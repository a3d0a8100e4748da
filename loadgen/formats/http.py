"""HTTP/1.1 for a client. Its state is plain data, which httptools' is not."""

import re
from dataclasses import dataclass, field

from fanout.errors import PeerError
from fanout.rtmp.client import StatusError

LONGEST_HEAD, LONGEST_CHUNK_LINE = 64 << 10, 1024
STATUS_LINE = re.compile(r"HTTP/1\.([01]) (\d{3})\b")
CHUNK_LINE = re.compile(rb"(?:\r\n)?([0-9a-fA-F]{1,8})(?:;[^\r\n]*)?\r\n")
UNTIL_CLOSED = -1


def request(host: str, path: str, cookies: str = "") -> bytes:
    cookie = f"Cookie: {cookies}\r\n" if cookies else ""
    head = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: fanout-loadgen\r\n{cookie}\r\n"
    return head.encode("latin-1")


@dataclass(slots=True)
class Response:
    status: int = 0
    """0 until the head is whole."""
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    keeps_alive: bool = False
    is_chunked: bool = False
    is_whole: bool = False
    left: int = 0
    """Of the body, or of its present chunk."""
    unread: bytes = b""

    def feed(self, data: bytes) -> bytes:
        """Returns what `data` holds of the body. Raises PeerError."""
        if self.unread:
            data, self.unread = self.unread + data, b""
        if not self.status:
            data = self._read_head(data)
            if not self.status:
                return b""
        if self.is_chunked:
            return self._read_chunks(data)
        if self.left != UNTIL_CLOSED:
            self.count(len(data))
        return data

    def count(self, size: int) -> None:
        """So much has come of a body whose length is known. Raises PeerError."""
        if size > self.left:
            raise PeerError("a response is longer than its Content-Length")
        self.left -= size
        self.is_whole = not self.left

    def expect_success(self) -> None:
        if self.status != 200:
            raise StatusError(f"HTTP {self.status}")

    def _read_head(self, data: bytes) -> bytes:
        head, end, body = data.partition(b"\r\n\r\n")
        if not end and len(data) < LONGEST_HEAD and b"HTTP/".startswith(data[:5]):
            self.unread = data
            return b""
        first, *lines = head.decode("latin-1").split("\r\n")
        if not end or not (found := STATUS_LINE.match(first)) or found[2] < "200":
            raise PeerError("the answer is not HTTP")
        headers = self.headers
        for line in lines:
            name, _, value = line.partition(":")
            if (name := name.lower()) == "set-cookie":
                self.cookies.append(value.partition(";")[0].strip())
            headers[name] = value.strip()
        self.status = int(found[2])
        self.keeps_alive = found[1] == "1" and headers.get("connection", "").lower() != "close"
        self.is_chunked = headers.get("transfer-encoding", "").lower() == "chunked"
        if not self.is_chunked:
            length = headers.get("content-length", "")
            self.left = int(length) if length.isdecimal() and len(length) < 20 else UNTIL_CLOSED
        return body

    def _read_chunks(self, data: bytes) -> bytes:
        pieces, at, left = [], 0, self.left
        while True:
            if left:
                pieces.append(piece := data[at : at + left])
                at, left = at + len(piece), left - len(piece)
            if left or not (line := CHUNK_LINE.match(data, at)):
                break
            if not (left := int(line[1], 16)):
                self.is_whole = data.find(b"\r\n\r\n", line.end() - 2) >= 0  # past any trailers
                break
            at = line.end()
        self.left, self.unread = left, data[at:]
        if len(self.unread) > LONGEST_CHUNK_LINE:
            raise PeerError("the chunked coding is broken")
        return b"".join(pieces)
