"""The actor that waits for the disk. Its mailbox is a recording's queue."""

import contextlib
import errno
import logging
import time
from time import monotonic
from typing import NamedTuple

from actors import Actor, handles
from fanout.kept import Kept
from fanout.packaging.segments import Segment
from fanout.recording.disk import DiskError
from fanout.recording.layout import Place, file_name
from fanout.recording.movie import Movie
from fanout.recording.queues import Loss, Queues

log = logging.getLogger("fanout")
OVERHEAD = 4096
"""What a waiting segment is taken to cost beyond its data, so that tiny ones are bounded too."""
NAME_ATTEMPTS = 20
WORTH_ANOTHER_TRY = (errno.EEXIST, errno.ENOENT)
"""The name is taken, or retention has just removed the folder."""
ROTATION_SLACK = 0.05


class Entry(NamedTuple):
    segment: Segment
    root: str
    unix_ms: int


class CompleteFile:
    """No further segment of the current file's run will follow."""


class Filer(Actor):
    """No file has a gap: after a loss, the next key frame opens a new one."""

    kind = "filer"
    mailbox_limit = 1 << 30  # the bound is in bytes
    _movie: Kept[Movie | None]
    _file_ms: Kept[int]
    seconds_lost: Kept[float]
    problem: Kept[str]
    _lost_number: Kept[int]

    def __init__(self, name: str, queues: Queues) -> None:
        super().__init__(name)
        self._queues, self._settings = queues, queues.settings
        self._movie = None
        self._held = self._file_ms = 0
        self._busy_since: float | None = None
        self.seconds_lost, self.problem = 0.0, ""
        """Since it last wrote without a loss."""
        self._lost_number = 0
        queues.filers.add(self)

    def offer(self, segment: Segment, root: str) -> None:
        """For the Recorder. It never waits."""
        if not segment.data:
            self._lose(segment, "its frames cannot be written as MP4")
        elif self._queues.reserve(self.name, cost := len(segment.data) + OVERHEAD):
            self._held += cost
            began = int((time.time() - segment.duration) * 1000)
            self.ref.tell(Entry(segment, root, began))
        else:
            self._lose(segment, "the disk is too slow, and the queue is full")

    @property
    def lag(self) -> float:
        """How long it has been waiting for the disk, or its oldest segment for it."""
        letters, now = self.mailbox.letters, monotonic()
        return now - min(self._busy_since or now, letters[0][2] if letters else now)

    def bytes_held(self) -> int:
        return self._held

    def on_stop(self) -> None:
        try:
            self._complete_file()
        finally:
            self._queues.release(self.name, self._held)
            self._queues.filers.discard(self)
        if self.problem:
            log.warning("the recording of %s lacks its last %.1f s", self.name, self.seconds_lost)

    @handles(Entry)
    def _file(self, entry: Entry) -> None:
        segment, self._busy_since = entry.segment, monotonic()
        try:
            self._write(entry)
        except DiskError as error:
            self._lose(segment, str(error.strerror))
        self._busy_since, cost = None, len(segment.data) + OVERHEAD
        self._held -= cost
        self._queues.release(self.name, cost)

    def _write(self, entry: Entry) -> None:
        segment = entry.segment
        if self._movie is not None and self._continues(self._movie, entry):
            try:
                self._extend(self._movie, segment)
                return
            except DiskError:  # a new file helps if this one was moved, or is as large as can be
                if not segment.starts:
                    raise
        self._complete_file()
        if segment.starts:
            self._begin_file(entry)
        elif self.problem:
            self._lose(segment, self.problem)

    def _continues(self, movie: Movie, entry: Entry) -> bool:
        segment = entry.segment
        if segment.run.name != movie.run or segment.number != movie.last_number + 1:
            return False
        is_full = movie.seconds >= self._settings.record_rotate - ROTATION_SLACK
        return not segment.starts or not (is_full or entry.root != movie.place.root)

    def _begin_file(self, entry: Entry) -> None:
        first = max(entry.unix_ms, self._file_ms + 1)  # a burst's files must sort in order too
        for unix_ms in range(first, first + NAME_ATTEMPTS):
            movie = Movie(Place(entry.root, self.name, file_name(unix_ms)), entry.segment)
            try:
                self._extend(movie, entry.segment)
            except DiskError as error:
                if error.errno not in WORTH_ANOTHER_TRY or unix_ms == first + NAME_ATTEMPTS - 1:
                    raise
            else:
                self._movie, self._file_ms = movie, unix_ms
                return

    def _extend(self, movie: Movie, segment: Segment) -> None:
        self._queues.disk.do(movie.extension(segment))
        movie.confirm(segment)
        if self.problem and segment.number > self._lost_number:
            log.warning(
                "%s is recorded again, after a loss of %.1f s", self.name, self.seconds_lost
            )
            self.seconds_lost, self.problem = 0.0, ""

    @handles(CompleteFile)
    def _complete_file(self, _: CompleteFile | None = None) -> None:
        movie, self._movie = self._movie, None
        if movie is not None:
            with contextlib.suppress(DiskError):  # it plays without its index too
                self._queues.disk.do(movie.ending())

    def _lose(self, segment: Segment, cause: str) -> None:
        if cause != self.problem:
            log.warning("the recording of %s is losing data: %s", self.name, cause)
        self.problem, self._lost_number = cause, max(self._lost_number, segment.number)
        self.seconds_lost += segment.duration
        self._queues.last_loss = Loss(self.name, cause, monotonic())
