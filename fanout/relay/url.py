"""Another server's URL, any part of which but the host may be a secret."""

import re
from urllib.parse import unquote, urlsplit

from fanout.address import Address

RTMP_PORTS = {"rtmp": 1935, "rtmps": 443}
SHORTEST_SECRET = 5


class Url:
    """As text it is the scheme and the host alone. A file's path is no secret."""

    def __init__(self, text: str) -> None:
        """Raises ValueError, which does not quote it."""
        self.text, self.is_file = text, "://" not in text
        try:
            self._parts = urlsplit("" if self.is_file else text, allow_fragments=False)
            self.port = self._parts.port or RTMP_PORTS.get(self._parts.scheme, 0)
        except ValueError:
            raise ValueError("its host or port is not valid") from None
        self.scheme, self.host = self._parts.scheme, self._parts.hostname or ""
        self.is_rtmp, self.query = self.scheme in RTMP_PORTS, self._parts.query

    def __str__(self) -> str:
        if self.is_file:
            return self.text
        return f"{self.scheme}://{Address(self.host, self.port) if self.port else self.host}"

    def split(self) -> tuple[str, str]:
        """RTMP's app, and its stream name with the query."""
        app, _, name = self._parts.path.strip("/").rpartition("/")
        return app or name, (name if app else "") + "?" * bool(self.query) + self.query

    def joined(self, name: str, query: str) -> Url:
        path = f"{self._parts.path.rstrip('/')}/{name}"
        return Url(f"{self}{path}?{'&'.join(filter(None, (self.query, query)))}")

    def scrub(self, text: str) -> str:
        """What the other server says may repeat what it was sent."""
        parts = self._parts
        words = f"{parts.username or ''}/{parts.password or ''}/{parts.path}/{parts.query}"
        secrets = {form for word in re.split("[/&=]", words) for form in (word, unquote(word))}
        keys = {parts.path.rpartition("/")[2], parts.password or ""}
        keys |= {pair.rpartition("=")[2] for pair in parts.query.split("&")}
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, "…")
            elif secret in keys or secret in map(unquote, keys):  # where keys go, however short
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "…", text)
        return text


def check_rtmp(text: str, needs_path: bool) -> None:
    """Raises ValueError."""
    url = Url(text)
    if not url.is_rtmp or not url.host:
        raise ValueError("it must start with rtmp://HOST or rtmps://HOST")
    if "@" in urlsplit(text).netloc:
        raise ValueError("RTMP has no user or password: put the key in the path or the query")
    if needs_path and not url.split()[0]:
        raise ValueError("it needs a path, as in rtmp://HOST/live/KEY")
    if any(char.isspace() for char in text):
        raise ValueError("it holds a space")
