"""A process that reads one source with av. Standard input brings the URL, and takes FLV tags."""

import contextlib
import functools
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import av

from fanout import linux
from fanout.process import follow_master
from fanout.relay.fetching import Fetcher
from fanout.relay.pace import Pace
from fanout.relay.remux import INTERLEAVE, SourceError, remux

TIMEOUT = 8.0
SILENT = f"it sent nothing for {TIMEOUT:g} s"
BURSTY_FORMATS = ("hls", "dash")
FILE_HEADER_SIZE = 13
INPUT_OPTIONS = {
    "analyzeduration": "2000000",
    "rtsp_flags": "prefer_tcp",
    "overrun_nonfatal": "1",
    "tls_verify": "1",
    "ca_file": ssl.get_default_verify_paths().cafile or "",
}
OUTPUT_OPTIONS = {
    "flush_packets": "1",
    "flvflags": "no_duration_filesize+no_sequence_end",
    "max_interleave_delta": str(INTERLEAVE * 1000),
}


class TagsOnly:
    """A file for av's muxer."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket, self._to_skip = sock, FILE_HEADER_SIZE

    def write(self, data: bytes) -> int:
        self._socket.sendall(data[self._to_skip :])
        self._to_skip = max(0, self._to_skip - len(data))
        return len(data)


def play(url: str, sock: socket.socket) -> None:
    """Send the source's tags to `sock`. It ends only by raising."""
    if not url.lower().startswith(("http://", "https://")):
        loops = "://" not in url and Path(url).is_file()
        _send_tags(functools.partial(_open, url), sock, loops)
    fetcher = Fetcher(TIMEOUT, functools.partial(_exit_with_error, sock))
    try:
        _send_tags(functools.partial(fetcher.open_container, url, INPUT_OPTIONS), sock, loops=False)
    except (av.FFmpegError, SourceError) as error:
        raise fetcher.last_error or error from None


def _send_tags(open_source: Callable[[], Any], sock: socket.socket, loops: bool) -> NoReturn:
    pace = Pace()
    while True:
        with open_source() as source:
            is_paced = loops or bool(source.duration) or source.format.name in BURSTY_FORMATS
            with av.open(TagsOnly(sock), "w", format="flv", options=OUTPUT_OPTIONS) as output:
                remux(source, output, pace, is_paced, loops)
        if not loops:
            raise SourceError("it has ended")
        if all(track.end <= track.first for track in pace.tracks.values()):
            raise SourceError("the file holds no frames")
        pace.end_pass()


def _open(url: str) -> Any:
    began = time.monotonic()
    try:
        return av.open(url, timeout=TIMEOUT, options=INPUT_OPTIONS)
    except av.FFmpegError:
        if time.monotonic() < began + TIMEOUT:
            raise
        raise SourceError(SILENT) from None  # which some protocols report as invalid data


def main() -> None:
    follow_master()
    _disable_crash_output()
    sock, url = socket.socket(fileno=0), b""
    sock.setblocking(True)
    while not url.endswith(b"\0"):
        url += sock.recv(1 << 16) or os._exit(0)
    threading.Thread(target=_end_with, args=(sock,), daemon=True).start()
    try:
        play(url[:-1].decode(), sock)
    except Exception as error:  # a traceback, or av's whole text, would show the URL
        cause = SILENT if isinstance(error, av.ExitError) else ""
        _exit_with_error(sock, cause or str(getattr(error, "strerror", None) or error))


def _disable_crash_output() -> None:
    """A core dump would contain the URL, and so may whatever av and its libraries print."""
    linux.prctl(linux.PR_SET_DUMPABLE, 0)  # unlike RLIMIT_CORE, it covers a piped core_pattern
    with Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), 1)
        os.dup2(null.fileno(), 2)


def _exit_with_error(sock: socket.socket, message: str) -> NoReturn:
    """Send `message` as a last tag of type 0."""
    text = message.encode(errors="replace")
    with contextlib.suppress(OSError):
        sock.sendall(len(text).to_bytes(4) + bytes(7) + text + bytes(4))
    os._exit(0)


def _end_with(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.recv(1)
    os._exit(0)


if __name__ == "__main__":
    main()
