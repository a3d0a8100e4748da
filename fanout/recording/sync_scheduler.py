"""Syncs written files to storage, in threads of the disk process that no write waits for."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from time import monotonic

from fanout.recording import files
from fanout.recording.jobs import Write
from fanout.recording.layout import Place

SYNC_DELAY = 5.0
"""Seconds from a file's first unsynced write to its sync, unless it is completed earlier."""
THREAD_COUNT = 4
"""Concurrent syncs can share one journal commit."""


class SyncScheduler:
    """Queues each file at most once, so a slow disk gets fewer syncs and no growing backlog."""

    def __init__(self, report_error: Callable[[Place, OSError], None]) -> None:
        self._report_error = report_error
        self._condition = threading.Condition()
        self._due_times: OrderedDict[Place, float] = OrderedDict()
        """The files with unsynced writes, earliest due time first."""
        self._new_files: set[Place] = set()
        """The subset whose directory entries are unsynced too."""
        self._active_count = 0
        for _ in range(THREAD_COUNT):
            threading.Thread(target=self._run_syncs, daemon=True).start()

    def schedule_sync(self, job: Write) -> None:
        """Call after `job` has succeeded."""
        with self._condition:
            if job.header:
                self._new_files.add(job.place)
            if job.is_final:
                self._due_times[job.place] = 0.0
                self._due_times.move_to_end(job.place, last=False)
            else:
                self._due_times.setdefault(job.place, monotonic() + SYNC_DELAY)
            if job.is_final or len(self._due_times) == 1:  # the earliest due time has changed
                self._condition.notify_all()

    def sync_all(self, timeout: float | None = None) -> None:
        """Make every queued sync due, and wait up to `timeout` seconds until none is left."""
        with self._condition:
            self._due_times = OrderedDict.fromkeys(self._due_times, 0.0)
            self._condition.notify_all()
            self._condition.wait_for(lambda: not (self._due_times or self._active_count), timeout)

    def _run_syncs(self) -> None:
        while True:
            place, is_new = self._wait_for_due_file()
            try:
                with contextlib.suppress(FileNotFoundError):  # it has been moved or deleted
                    files.sync_file(place, include_directories=is_new)
            except OSError as error:
                self._report_error(place, error)
            finally:
                with self._condition:
                    self._active_count -= 1
                    self._condition.notify_all()

    def _wait_for_due_file(self) -> tuple[Place, bool]:
        """Dequeue a file. The second value is whether its directory entries need a sync."""
        with self._condition:
            while True:
                due_time = next(iter(self._due_times.values()), None)
                if due_time is not None and due_time <= monotonic():
                    break
                self._condition.wait(None if due_time is None else due_time - monotonic())
            place, _ = self._due_times.popitem(last=False)
            is_new = place in self._new_files
            self._new_files.discard(place)
            self._active_count += 1
            return place, is_new
