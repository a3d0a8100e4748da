"""What a path on the public port names."""

import functools
import re
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, unquote

from fanout.errors import PeerError
from fanout.feed.name import parse_name
from fanout.http.messages import HttpError
from fanout.recording.layout import FILE_NAME

PAGE, HLS, RECORDING = "page", "hls", "recording"
RECORDED_FILE = re.compile(rf"(.+)\.rec/({FILE_NAME.pattern})", re.DOTALL | re.ASCII)
HLS_FILE = re.compile(r"(.+)\.hls/(media\.m3u8|[^/]+\.m4s)", re.DOTALL)
STREAM = re.compile(r"(.+)\.(flv|ts|mp4|m3u8)", re.DOTALL)


class Route(NamedTuple):
    protocol: str
    """A continuous format, or one of the above."""
    name: str
    file: str = ""
    """A recording, or one in the HLS folder. HLS without one is the playlist that points there."""

    @property
    def folder(self) -> str:
        """The HLS folder, relative to the stream's URL."""
        return quote(self.name.rpartition("/")[2], safe="") + ".hls"


@functools.lru_cache(maxsize=4096)
def route_of(path: bytes) -> Route:
    """Raises HttpError."""
    text = unquote(path)
    try:
        if found := HLS_FILE.fullmatch(text):
            return Route(HLS, parse_name(found[1])[0], found[2])
        if found := RECORDED_FILE.fullmatch(text):
            return Route(RECORDING, parse_name(found[1])[0], found[2])
        if found := STREAM.fullmatch(text):
            return Route(HLS if found[2] == "m3u8" else found[2], parse_name(found[1])[0])
        return Route(PAGE, parse_name(text)[0])
    except PeerError:
        raise HttpError(HTTPStatus.NOT_FOUND) from None
