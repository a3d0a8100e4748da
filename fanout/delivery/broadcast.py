"""Writes the same bytes to many sockets, with no Python code run for each."""

import os
from collections.abc import Sequence
from itertools import repeat

from fanout import linux

SENDFILE_SIZE = 20_000
SENDFILE_SOCKETS = 16
"""From here up, lending the kernel one copy of the pages beats copying them for each socket."""
LARGE_AUDIENCE_SENDFILE_SIZE, LARGE_AUDIENCE_SOCKETS = 4096, 1000
"""Copies for this many sockets exceed the CPU's cache, so smaller batches gain too."""


class SharedFile:
    """A new one for each pass: the kernel reads its pages until the last viewer has them."""

    def __init__(self, fd: int) -> None:
        self.fd = fd

    def __del__(self) -> None:
        os.close(self.fd)


def shared_file(data: bytes, sockets: int) -> SharedFile | None:
    """None if plain writes are cheaper."""
    min_size = LARGE_AUDIENCE_SENDFILE_SIZE if sockets >= LARGE_AUDIENCE_SOCKETS else SENDFILE_SIZE
    if sockets < SENDFILE_SOCKETS or len(data) < min_size:
        return None
    try:
        file = SharedFile(linux.memfd_create("batch"))
        return file if os.write(file.fd, data) == len(data) else None
    except OSError:
        return None  # out of descriptors or memory; plain writes need neither


def broadcast(fds: list[int], data: bytes, file: SharedFile | None) -> Sequence[tuple[int, int]]:
    """The sockets that did not take it all, each with how much it took."""
    size, count = len(data), len(fds)
    if file is None:
        writes = map(os.write, fds, [data] * count)  # noqa: B912
    else:
        writes = map(os.sendfile, fds, repeat(file.fd), repeat(0), repeat(size))
    results: list[int] = []
    while len(results) < count:
        try:
            results += writes  # both survive an exception
        except OSError:
            results.append(0)
    if results.count(size) == count:
        return ()
    return [(fd, sent) for fd, sent in zip(fds, results, strict=True) if sent < size]
