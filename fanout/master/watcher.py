"""Reloads when the handlers or the config change on disk."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from actors import Actor, handles, named
from fanout.control.requests import Reload
from fanout.threads import off_loop

LOOK_EVERY = 0.3
CLOCK_TICK = 10_000_000
"""By how many ns a file's time may lag behind the clock."""
Stamps = dict[str, tuple[int, int, int]]


class Look:
    pass


class Watcher(Actor):
    """It polls a handful of files, which also sees editors' renames and swapped symlinks."""

    kind = "watcher"

    def __init__(self, files: set[Path], loaded: Stamps) -> None:
        """It keeps `loaded` up to date, for whichever Watcher comes next."""
        super().__init__()
        self._files, self._loaded, self._seen = files, loaded, dict(loaded)
        self.every(LOOK_EVERY, Look())

    @handles(Look)
    def _look(self, _: Look) -> None:
        before, self._seen = self._seen, off_loop(stamps_of, list(self._files))
        was_emptied = any(
            not stamp[1] and file in self._loaded and self._loaded[file][1]
            for file, stamp in self._seen.items()
        )
        # A file that still changes, or has only been truncated, is still being written.
        if self._seen == before != self._loaded and not was_emptied:
            began = time.time_ns() - CLOCK_TICK
            named("reloader").ask(Reload(), timeout=None)
            newly_imported = off_loop(stamps_of, self._files - set(map(Path, self._seen)))
            untouched = {file: stamp for file, stamp in newly_imported.items() if stamp[0] < began}
            self._loaded.clear()
            self._loaded |= self._seen | untouched
            self._seen |= newly_imported


def stamps_of(files: Iterable[Path]) -> Stamps:
    stamps = {}
    for file in files:
        with contextlib.suppress(OSError):
            found = file.stat()
            stamps[str(file)] = found.st_mtime_ns, found.st_size, found.st_ino
    return stamps
