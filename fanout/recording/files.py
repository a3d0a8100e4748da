"""Writes and reads recordings, in the disk process. Below the root it follows no symbolic link."""

import contextlib
import errno
import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from fanout.recording.jobs import Outcome, Read, Write
from fanout.recording.layout import MARK_WITHIN, Mark, Place, folders_of, parse_mark

FOLDER_MODE, FILE_MODE = 0o750, 0o640
SKIP_THE_REST = b"\0\0\0\0free"
"""The header of a box that players ignore, and that reaches to the end of the file."""


def write(job: Write) -> Outcome:
    """All or nothing."""
    place, is_new = job.place, bool(job.header)
    flags = os.O_RDWR | (os.O_CREAT | os.O_EXCL if is_new else 0)
    with (
        open_folder(place.root, folders_of(place.stream), create=is_new) as folder,
        _open_file(folder, place.file, flags) as (fd, size),
    ):
        if not is_new and size != job.size:
            raise OSError(errno.ESTALE, "something else has changed the file")
        try:
            _write_at(fd, 0, job.header)
            # The first box gets its header last, so the file is whole wherever a kill strikes.
            _write_at(fd, job.size, SKIP_THE_REST + job.boxes[8:])
            _write_at(fd, job.size, job.boxes[:8])
            _write_at(fd, job.duration_at, job.duration)
        except OSError:
            with contextlib.suppress(OSError):
                if is_new:
                    os.unlink(place.file, dir_fd=folder)
                else:
                    os.ftruncate(fd, job.size)
            raise
    return Outcome()


def read(job: Read) -> Outcome:
    place = job.place
    with (
        open_folder(place.root, folders_of(place.stream)) as folder,
        open_marked(folder, place.file) as (fd, size, mark),
    ):
        # A case-insensitive file system gives two streams one directory.
        if mark is None or mark.stream != place.stream:
            raise OSError(errno.ENOENT, "it is not a recording of this stream")
        return Outcome(size, os.pread(fd, job.count, job.offset), fallback=mark.fallback)


def sync_file(place: Place, include_directories: bool) -> None:
    """With `include_directories`, also sync every directory entry on the path to the file."""
    directories = folders_of(place.stream)
    with (
        open_folder(place.root, directories) as directory,
        _open_file(directory, place.file, os.O_RDONLY | os.O_NONBLOCK) as (fd, _),
    ):
        os.fdatasync(fd)
    if include_directories:
        for depth in range(len(directories), -1, -1):
            _sync_directory(place.root, directories[:depth])
        _sync_ancestors(place.root)


@contextlib.contextmanager
def open_folder(root: str, folders: tuple[str, ...], create: bool = False) -> Iterator[int]:
    if create:
        with contextlib.suppress(FileExistsError):
            Path(root).mkdir(FOLDER_MODE, parents=True)
    fd = os.open(root, os.O_DIRECTORY)
    try:
        for name in folders:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, FOLDER_MODE, dir_fd=fd)
            parent, fd = fd, os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            os.close(parent)
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def open_marked(folder: int, file: str) -> Iterator[tuple[int, int, Mark | None]]:
    """For reading. Gives the descriptor, the size, and the mark if the file is ours."""
    with _open_file(folder, file, os.O_RDONLY | os.O_NONBLOCK) as (fd, size):
        yield fd, size, parse_mark(os.pread(fd, MARK_WITHIN, 0), file)


@contextlib.contextmanager
def _open_file(folder: int, file: str, flags: int) -> Iterator[tuple[int, int]]:
    fd = os.open(file, flags | os.O_NOFOLLOW, FILE_MODE, dir_fd=folder)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.ENOENT, "it is not a plain file")
        yield fd, status.st_size
    finally:
        os.close(fd)


def _sync_directory(root: str, directories: tuple[str, ...]) -> None:
    with open_folder(root, directories) as fd:
        try:
            os.fsync(fd)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network file systems cannot sync a directory
                raise


@functools.lru_cache(maxsize=1)
def _sync_ancestors(root: str) -> None:
    """Once for each `root`, which the server may have created together with its parents."""
    for ancestor in Path(root).parents:
        with contextlib.suppress(OSError):  # one that is unreadable was not created by the server
            _sync_directory(str(ancestor), ())


def _write_at(fd: int, offset: int, data: bytes) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(fd, memoryview(data)[done:], offset + done)
