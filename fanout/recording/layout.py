"""Where a recording lies, and the mark by which it is known as ours. This is a stored format."""

import hashlib
import os
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

FILE_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}Z\.mp4", re.ASCII)
UNSAFE = re.compile(r"[^\w.-]|\A[.-]|\.\Z|\.(?=[mM][pP]4\Z)")
"""The dots keep a folder from being hidden, leading upwards or taking a recording's name."""
LONGEST_FOLDER, KEPT_OF_LONG = 200, 160
SIGNATURE = b"freefanout recording 1\n"
FALLBACK_SIGNATURE = b"freefanout fallback 1\n"
MARK_WITHIN = 4096
"""The mark and the fallback box end within this many bytes of the file's start."""


class Mark(NamedTuple):
    stream: str
    fallback: str
    """The stream that published the frames, or "" if that is `stream`."""


class Place(Struct, frozen=True, array_like=True):
    root: str
    stream: str
    file: str

    @property
    def mark(self) -> bytes:
        """A box that players skip. It follows `ftyp`."""
        content = SIGNATURE + f"{self.file}\n{self.stream}".encode()
        return (4 + len(content)).to_bytes(4) + content


def file_name(unix_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=unix_ms)
    return f"{moment:%Y-%m-%dT%H-%M-%S}.{unix_ms % 1000:03}Z.mp4"


def folders_of(stream: str) -> tuple[str, ...]:
    """From the root down. No two streams have the same."""
    return tuple(_folder(part) for part in stream.split("/"))


def build_fallback_box(fallback: str) -> bytes:
    """A box that players skip. It follows the mark, unless `fallback` is empty."""
    content = FALLBACK_SIGNATURE + fallback.encode()
    return (4 + len(content)).to_bytes(4) + content if fallback else b""


def parse_mark(opening: bytes, file: str) -> Mark | None:
    """The mark of a file that starts with `opening`, if the server wrote it as `file`."""
    box = opening[int.from_bytes(opening[:4]) :]
    content, expected = box[4 : int.from_bytes(box[:4])], SIGNATURE + os.fsencode(file) + b"\n"
    if opening[4:8] != b"ftyp" or not content.startswith(expected):
        return None
    stream, next_box = content.removeprefix(expected), box[4 + len(content) :]
    content, fallback = next_box[4 : int.from_bytes(next_box[:4])], b""
    if content.startswith(FALLBACK_SIGNATURE):
        fallback = content.removeprefix(FALLBACK_SIGNATURE)
    return Mark(stream.decode(errors="replace"), fallback.decode(errors="replace"))


def _folder(part: str) -> str:
    name = UNSAFE.sub(lambda found: "%" + found[0].encode().hex("%").upper(), part).encode()
    if len(name) > LONGEST_FOLDER:
        kept = name[:KEPT_OF_LONG].decode(errors="ignore")
        name = f"{kept}~{hashlib.sha256(part.encode()).hexdigest()[:32]}".encode()
    return os.fsdecode(name)  # UTF-8 on the disk, whatever the locale
