"""Makes all requests of an HTTP(S) source for av.

av's own client does not verify the certificates of the URLs that a playlist names, and follows
redirects from HTTPS to HTTP.
"""

import io
from collections.abc import Callable
from typing import Any, NoReturn

import av

from fanout.relay.decryption import decrypt_segment
from fanout.relay.http_client import FetchError, HttpClient, UnavailableError
from fanout.relay.http_file import HttpFile
from fanout.relay.playlist_urls import resolve_playlist

PLAYLIST_START = b"#EXTM3U"
ENCRYPTED_PREFIX = "crypto+"
MAX_PLAYLIST_SIZE, MAX_ENCRYPTED_SIZE = 16 << 20, 256 << 20
MAX_CONSECUTIVE_SKIPS = 3
"""How many unavailable segments or variants in a row are skipped before the source fails."""
NO_PROTOCOLS = {"protocol_whitelist": "none"}
"""av itself opens nothing, so no demuxer (concat, SDP) reaches a file or another protocol."""
ONE_AT_A_TIME = {"http_persistent": "0", "http_multiple": "0"}
"""Otherwise av takes our files for connections of its own."""


class Fetcher:
    """No error is raised into av, which can abort on one: `exit_with_error` gets its message."""

    def __init__(self, timeout: float, exit_with_error: Callable[[str], NoReturn]) -> None:
        self._client, self._exit_with_error = HttpClient(timeout), exit_with_error
        self._required_urls: dict[str, set[str]] = {}
        """By the URL of each playlist that has been loaded."""
        self._skip_count = 0
        self.last_error: FetchError | None = None
        """The cause, if av finds the source invalid or at its end before another segment opens."""

    def open_container(self, url: str, options: dict[str, str]) -> Any:
        """Raises FetchError or av.FFmpegError."""
        file = HttpFile(self._client, url, (0, 0), self._record_error)
        if not file.starts_with(PLAYLIST_START):
            return av.open(file, "r", options=options | NO_PROTOCOLS)
        playlist = self._load_playlist(file.name, file)
        options = options | NO_PROTOCOLS | ONE_AT_A_TIME
        return av.open(playlist, "r", format="hls", options=options, io_open=self._open_resource)

    def _open_resource(self, url: str, _flags: int, options: dict[str, str]) -> Any:
        try:
            return self._fetch_resource(url, options)
        except UnavailableError as error:
            self._skip_count += 1
            is_required = url in self._required_urls or any(
                url in urls for urls in self._required_urls.values()
            )
            if is_required or self._skip_count > MAX_CONSECUTIVE_SKIPS:
                self._exit_with_error(str(error))
            self.last_error = error
            return io.BytesIO()
        except FetchError as error:
            self._exit_with_error(str(error))

    def _fetch_resource(self, url: str, options: dict[str, str]) -> Any:
        byte_range = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        http_url = url.removeprefix(ENCRYPTED_PREFIX)
        file = HttpFile(self._client, http_url, byte_range, self._record_error)
        if file.starts_with(PLAYLIST_START):
            return self._load_playlist(url, file)
        if url in self._required_urls:
            raise FetchError("the reload of its playlist returned no playlist")
        self._skip_count, self.last_error = 0, None
        if http_url == url:
            return file
        ciphertext = file.read_all(MAX_ENCRYPTED_SIZE)
        return io.BytesIO(decrypt_segment(ciphertext, options["key"], options["iv"]))

    def _load_playlist(self, url: str, file: HttpFile) -> io.BytesIO:
        body, self._required_urls[url] = resolve_playlist(
            file.read_all(MAX_PLAYLIST_SIZE), file.name
        )
        playlist = io.BytesIO(body)
        playlist.name = url  # av reloads it from here
        return playlist

    def _record_error(self, error: FetchError) -> None:
        self.last_error = error
