"""The URL under test. Its query is never shown, and its key is for publishers alone."""

import socket
import string
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from msgspec import Struct, structs

from fanout.address import Address
from fanout.errors import UserError
from fanout.text import printable

PORTS = {"rtmp": 1935, "http": 80}
SUFFIXES = {".flv": "flv", ".ts": "ts", ".mp4": "mp4", "/index.m3u8": "hls", ".m3u8": "hls"}
PROTOCOLS = ("rtmp", *dict.fromkeys(SUFFIXES.values()))
LONGEST_QUOTE = 160


class Target(Struct, frozen=True):
    address: Address
    app: str
    name: str
    query: tuple[str, ...] = ()
    key: str = ""
    ip: str = ""
    suffix: str = ""
    """What follows the name in an HTTP URL, and tells the format."""

    @classmethod
    def parse(cls, url: str) -> Self:
        expected = UserError(
            "expected a URL such as rtmp://127.0.0.1:1935/live/show, "
            "or an http:// one that ends in .flv, .ts, .mp4 or .m3u8"
        )
        try:
            parts = urlsplit(url, allow_fragments=False)
            port = parts.port
        except ValueError:
            raise expected from None
        if not parts.hostname or parts.scheme not in PORTS:
            raise expected
        address = Address(parts.hostname, port or PORTS[parts.scheme])
        if parts.scheme == "http":
            if not (suffix := next(filter(parts.path.endswith, SUFFIXES), "")):
                raise expected
            app, _, name = parts.path.removesuffix(suffix)[1:].rpartition("/")
            return cls(
                address, app, name, tuple(filter(None, parts.query.split("&"))), suffix=suffix
            )
        # In rtmp://host/app?query/name, the name follows the query.
        query, late_name = parts.query, ""
        if "/" not in parts.path.strip("/"):
            query, _, late_name = query.partition("/")
        late_name, _, late_query = late_name.partition("?")
        app, _, name = f"{parts.path.strip('/')}/{late_name}".strip("/").partition("/")
        if not app:
            raise expected
        pairs = [pair for pair in f"{query}&{late_query}".split("&") if pair]
        keys = [pair for pair in pairs if unquote(pair.partition("=")[0]) == "key"]
        public = tuple(pair for pair in pairs if pair not in keys)
        key = keys[-1].partition("=")[2] if keys else ""
        return cls(address, app, name, public, key)

    def __repr__(self) -> str:
        if self.suffix:
            return printable(f"http://{self.address}/{self.stream_name(0, 1)}{self.suffix}")
        return printable(f"{self.app_url}/{self.name}".rstrip("/"))

    @property
    def protocol(self) -> str:
        return SUFFIXES.get(self.suffix, "rtmp")

    @property
    def app_url(self) -> str:
        return f"rtmp://{self.address}/{self.app}"

    def resolved(self) -> Self:
        """Looked up once, so that no viewer waits for DNS. Servers listen on IPv4 more often."""
        try:
            found = socket.getaddrinfo(*self.address, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            raise UserError(f"cannot find the host {self.address.host}") from None
        return structs.replace(self, ip=min(found, key=lambda entry: entry[0])[4][0])

    def for_viewers(self) -> Self:
        return structs.replace(self, key="")

    def stream_name(self, number: int, of: int) -> str:
        """As the server knows it."""
        return f"{self.app}/{self._numbered(number, of)}".strip("/")

    def stream(self, number: int, of: int) -> str:
        """What to play or publish over RTMP."""
        return self._with_query(self._numbered(number, of))

    def path(self, number: int, of: int) -> str:
        """What to ask for over HTTP."""
        path = self._with_query(f"/{self.stream_name(number, of)}{self.suffix}")
        return quote(path, string.punctuation, errors="replace")

    def _numbered(self, number: int, of: int) -> str:
        return self.name if of == 1 else f"{self.name}{number}"

    def _with_query(self, text: str) -> str:
        query = "&".join([*self.query, f"key={self.key}"] if self.key else self.query)
        return f"{text}?{query}" if query else text

    def safe(self, text: str) -> str:
        """Make a server's words fit to show. It may quote the query back."""
        if self.key:
            for form in (self.key, quote(self.key), unquote(self.key)):
                text = text.replace(form, "***")
        for pair in self.query:
            text = text.replace(pair, "***")
        return printable(text[:LONGEST_QUOTE])
