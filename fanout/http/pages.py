"""The HTML pages, each one file with its own script and style."""

import base64
import hashlib
import re
from importlib.resources import files

from fanout.http.messages import Response

HTML = "text/html; charset=utf-8"


class Page:
    """Read at import, so that no request waits for the disk."""

    def __init__(self, name: str) -> None:
        self._html = files("fanout.http").joinpath(name).read_bytes()
        inline = re.findall(rb"<(script|style)[^>]*>(.*?)</\1>", self._html, re.DOTALL)
        hashes = " ".join(
            f"'sha256-{base64.b64encode(hashlib.sha256(text).digest()).decode()}'"
            for _, text in inline
        )
        self._policy = (
            f"default-src 'none'; script-src {hashes}; style-src {hashes}; connect-src 'self'; "
            "media-src 'self' blob: data:; img-src data:; base-uri 'none'; frame-ancestors 'self'"
        )

    def response(self, allow_origins: list[str]) -> Response:
        policy = " ".join([self._policy, *allow_origins])
        headers = f"Content-Security-Policy: {policy}\r\nReferrer-Policy: no-referrer\r\n"
        return Response(self._html, HTML, headers=headers.encode())


player_page = Page("player.html").response
streams_page = Page("streams.html").response
