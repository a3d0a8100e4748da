"""Stream names, out of the many ways in which clients split a URL."""

from urllib.parse import parse_qsl

from fanout.errors import PeerError

MAX_NAME_LENGTH = 255


def parse_name(*pieces: str) -> tuple[str, dict[str, str]]:
    """The name and the query, from pieces such as RTMP's app and stream name."""
    segments: list[str] = []
    query: dict[str, str] = {}
    for piece in pieces:
        path, _, parameters = piece.strip().partition("?")
        segments += [part for part in path.split("/") if part not in ("", "_definst_")]
        query.update(parse_qsl(parameters, keep_blank_values=True))
    name = "/".join(segments)
    if not name:
        raise PeerError("the stream has no name")
    if len(name) > MAX_NAME_LENGTH:
        raise PeerError(f"the stream's name is longer than {MAX_NAME_LENGTH} characters")
    return name, query
