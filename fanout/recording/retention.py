"""Deletes old recordings, in the disk process."""

import contextlib
import fcntl
import os
import stat
import struct
import sys
import time
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from fanout.recording.files import open_folder, open_marked
from fanout.recording.jobs import Outcome, Sweep
from fanout.recording.layout import FILE_NAME, folders_of

IN_USE = 60.0
"""A file that has changed within this many seconds may still be growing."""
DEEPEST = 128
"""No stream's name has more parts."""
FS_IOC_GETFLAGS = 0x80006601 | struct.calcsize("l") << 16
FS_IMMUTABLE_FL, FS_APPEND_FL = 0x10, 0x20


class Found(NamedTuple):
    """A file that is named like a recording. Any change to the file makes a different value."""

    changed_at: float
    size: int
    folders: tuple[str, ...]
    file: str
    link_count: int
    inode: int
    ctime_ns: int
    has_unlink_permission: bool
    """Whether its directory lets this process delete it."""


class FileClass(Enum):
    DELETABLE = auto()
    UNDELETABLE = auto()
    """A recording that permissions or attributes protect."""
    FOREIGN = auto()
    """Not written by the server, or renamed, moved or copied since."""


class RetentionSweeper:
    """Caches each file's class, so that repeated sweeps open only new and changed files."""

    def __init__(self) -> None:
        self._classes: dict[Found, FileClass] = {}

    def sweep(self, job: Sweep) -> Outcome:
        """Delete the oldest recordings until the deletable ones satisfy the limits of `job`."""
        found, now, outcome = sorted(_named_like_ours(job.root)), time.time(), Outcome()
        # A file dated in the future cannot be deleted before that date, so it does not count.
        found = [file for file in found if file.changed_at < now + IN_USE]
        if not 0 < job.max_size < sum(map(_get_reclaimable_size, found)):
            found = [file for file in found if 0 < job.max_age < now - file.changed_at]
        deletable = self._select_deletable(job.root, found, outcome)
        total_size = sum(map(_get_reclaimable_size, deletable))
        for file in deletable:
            age, size = now - file.changed_at, _get_reclaimable_size(file)
            is_expired, is_over_limit = 0 < job.max_age < age, 0 < job.max_size < total_size
            if age < IN_USE or not (is_expired or is_over_limit):
                break
            if not (is_expired or size):
                continue
            total_size -= size  # also on failure, or newer files would be deleted in its place
            try:
                outcome.size += _delete_if_unchanged(job.root, file)
            except FileNotFoundError:
                pass
            except OSError as error:
                outcome.error = f"{_format_path(file)}: {error.strerror}"
        return outcome

    def _select_deletable(self, root: str, found: list[Found], outcome: Outcome) -> list[Found]:
        """Sets `outcome.error` if a file is unreadable or undeletable."""
        cached, self._classes = self._classes, {}
        for file in found:
            try:
                file_class = self._classes[file] = cached.get(file) or _classify_file(root, file)
            except FileNotFoundError:
                continue
            except OSError as error:
                outcome.error = outcome.error or f"{_format_path(file)}: {error.strerror}"
                continue
            if file_class is FileClass.UNDELETABLE and not outcome.error:
                outcome.error = f"{_format_path(file)}: permissions or attributes forbid it"
        return [file for file, value in self._classes.items() if value is FileClass.DELETABLE]


def _named_like_ours(root: str) -> Iterator[Found]:
    waiting: list[tuple[str, ...]] = [()]
    while waiting:
        folders = waiting.pop()
        with contextlib.suppress(OSError), open_folder(root, folders) as fd, os.scandir(fd) as scan:
            is_writable = os.access(".", os.W_OK | os.X_OK, dir_fd=fd) and not _is_immutable(fd)
            directory, user = os.fstat(fd), os.geteuid()
            needs_owner = directory.st_mode & stat.S_ISVTX and user not in (0, directory.st_uid)
            for entry in scan:
                if entry.is_dir(follow_symlinks=False) and len(folders) < DEEPEST:
                    waiting.append((*folders, entry.name))
                elif FILE_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    yield Found(
                        status.st_mtime,
                        status.st_size,
                        folders,
                        entry.name,
                        status.st_nlink,
                        status.st_ino,
                        status.st_ctime_ns,
                        is_writable and not (needs_owner and status.st_uid != user),
                    )


def _get_reclaimable_size(file: Found) -> int:
    """Deleting one of several hard links frees no space."""
    return file.size if file.link_count == 1 else 0


def _classify_file(root: str, file: Found) -> FileClass:
    with (
        open_folder(root, file.folders) as directory,
        open_marked(directory, file.file) as (fd, _, mark),
    ):
        if mark is None or folders_of(mark.stream) != file.folders:
            return FileClass.FOREIGN
        if not file.has_unlink_permission or _is_immutable(fd):
            return FileClass.UNDELETABLE
        return FileClass.DELETABLE


def _is_immutable(fd: int) -> bool:
    """Whether `chattr +i` or `chattr +a` forbids deleting the file, or the directory's entries."""
    try:
        flags = fcntl.ioctl(fd, FS_IOC_GETFLAGS, bytes(8))
    except OSError:  # the file system has no such attributes
        return False
    return bool(int.from_bytes(flags[:4], sys.byteorder) & (FS_IMMUTABLE_FL | FS_APPEND_FL))


def _delete_if_unchanged(root: str, file: Found) -> bool:
    with open_folder(root, file.folders) as directory:
        status = os.stat(file.file, dir_fd=directory, follow_symlinks=False)
        if (status.st_ino, status.st_ctime_ns) != (file.inode, file.ctime_ns):
            return False
        os.unlink(file.file, dir_fd=directory)
    with contextlib.suppress(OSError), open_folder(root, file.folders[:-1]) as parent:
        os.rmdir(file.folders[-1], dir_fd=parent)  # if that was its last file
    return True


def _format_path(file: Found) -> str:
    """Relative to the root, and valid UTF-8 whatever the directories are named."""
    return os.fsencode("/".join((*file.folders, file.file))).decode(errors="replace")
