"""Checks the URLs in an HLS playlist, and makes them absolute, since av sees no redirects."""

import re
from typing import NamedTuple
from urllib.parse import urljoin

from fanout.relay.http_client import FetchError, check_reference

LINE_END = re.compile(r"[\r\n\0]+")
URI_ATTRIBUTE = re.compile(r'(#EXT-X-(KEY|MAP|MEDIA):(?:.*?[,\s])?URI=)("[^"]*"|[^,\s]*)(.*)')


class ResolvedPlaylist(NamedTuple):
    body: bytes
    required_urls: set[str]
    """Keys and initialization sections, without which no segment can be read."""


def resolve_playlist(body: bytes, playlist_url: str) -> ResolvedPlaylist:
    """Raises FetchError."""
    lines, required_urls = [], set()
    for line in map(str.strip, LINE_END.split(body.decode(errors="surrogateescape"))):
        if match := URI_ATTRIBUTE.fullmatch(line):
            prefix, tag, url, suffix = match.groups()
            url = _resolve_url(url.strip('"'), playlist_url)
            if tag != "MEDIA":
                required_urls.add(url)
            line = f'{prefix}"{url}"{suffix}'
        elif line and not line.startswith("#"):
            line = _resolve_url(line, playlist_url)
        lines.append(f"{line}\n")
    return ResolvedPlaylist("".join(lines).encode(errors="surrogateescape"), required_urls)


def _resolve_url(reference: str, playlist_url: str) -> str:
    try:
        url = urljoin(playlist_url, reference)
    except ValueError:
        raise FetchError("its playlist names a malformed URL") from None
    check_reference("its playlist names", playlist_url, url)
    return url
