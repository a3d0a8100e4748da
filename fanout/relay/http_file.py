"""An HTTP resource as a file object for av."""

import gzip
import io
import os
import zlib
from collections.abc import Callable

from fanout.relay.http_client import REQUEST_ERRORS, FetchError, HttpClient


class HttpFile:
    """A failure after the constructor goes to `on_error`, and av sees the end of the file."""

    def __init__(
        self,
        client: HttpClient,
        url: str,
        byte_range: tuple[int, int],
        on_error: Callable[[FetchError], None],
    ) -> None:
        """Raises FetchError."""
        self._client, self._on_error = client, on_error
        self._response = response = client.request_range(url, *byte_range)
        self.name: str = response.url
        """The URL after redirects, without credentials."""
        self._body: io.BufferedIOBase = response
        self._size = 0
        """0 unless the resource is seekable."""
        accepts_ranges = response.status == 206 or response.getheader("Accept-Ranges") == "bytes"
        if response.getheader("Content-Encoding") == "gzip":
            self._body = gzip.GzipFile(fileobj=response)
        elif accepts_ranges and not any(byte_range):
            self._size = response.length or 0
        self._position = self._body_position = 0
        self._peeked = b""

    def starts_with(self, prefix: bytes) -> bool:
        """Call it before `read` and `seek`."""
        start = b""
        while len(start) < len(prefix) and (data := self.read(len(prefix) - len(start))):
            start += data
        self._peeked, self._position, self._body_position = start, 0, 0
        return start == prefix

    def read(self, size: int) -> bytes:
        """Returns as soon as any bytes have arrived, so a live source is not delayed."""
        try:
            data = self._read_body(size)
        except (FetchError, zlib.error, *REQUEST_ERRORS) as error:
            self.close()
            self._on_error(
                error if isinstance(error, FetchError) else self._client.convert_error(error)
            )
            data = b""
        self._position = self._body_position = self._position + len(data)
        return data

    def read_all(self, max_size: int) -> bytes:
        """Raises FetchError if the resource has more than `max_size` bytes."""
        body = bytearray()
        while data := self.read(io.DEFAULT_BUFFER_SIZE):
            body += data
            if len(body) > max_size:
                raise FetchError(f"a playlist or encrypted segment exceeds {max_size} bytes")
        return bytes(body)

    def seekable(self) -> bool:
        return self._size > 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """The next `read` makes the request, since av also seeks just to learn the size."""
        bases = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = bases[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._response.close()

    def _read_body(self, size: int) -> bytes:
        if self._position != self._body_position:
            self.close()
            self._peeked = b""
            if self._position < self._size:
                self._body = self._response = self._client.request_range(self.name, self._position)
        if self._peeked:
            data, self._peeked = self._peeked[:size], self._peeked[size:]
            return data
        return self._body.read1(size)
