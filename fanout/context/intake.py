"""Decides when publishers are read, which is the only place where a frame waits.

Frames left in a publisher's socket merge into one read, one batch and one write per viewer.
"""

import contextlib
import select
from collections import deque
from collections.abc import Iterator
from time import monotonic
from typing import Any

import gevent.monkey

from actors import Readable, Ref
from fanout.feed.messages import Audience
from fanout.settings import Settings

WRITES_PER_SECOND = 5000
"""The work that a worker's streams may cause, about 4% of a core, before frames are merged."""
READ_COST = 6
"""Reading and batching, in writes."""
BURST = 0.05
"""Seconds of unused allowance that can be saved up, so that clumps of frames do not wait."""
GROUP = 32
"""Publishers read together. Their frames reach the viewers while still in the CPU's cache."""
PATIENT_TURNS, PATIENT_DELAY = 4, 400
"""In a crowd, a patient audience's stream is read once in so many ticks, but within so many ms."""
NOBODY = Audience(writes=0, is_patient=True)


class Closing(Readable):
    """Read until the end: the peer has hung up."""


READABLE, CLOSING = Readable(), Closing()


class Intake:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._poller = gevent.monkey.get_original("select", "epoll")()
        self._publishers: dict[int, tuple[Ref, Audience]] = {}
        self._put_off: set[int] = set()
        self._ticks = 0
        self._allowed_at = 0.0
        self._loop: Any = gevent.get_hub().loop
        self._arrivals = self._loop.io(self._poller.fileno(), 1)
        self._arrivals.start(self._on_arrival)
        self._timer: Any = self._loop.timer(0)
        self._due: deque[tuple[Ref, Readable]] = deque()
        self._after_group = self._loop.timer(0)

    def watch(self, fd: int, publisher: Ref, audience: Audience = NOBODY) -> None:
        """Tell `publisher` of new bytes, once. Call it again when the audience changes."""
        if fd not in self._publishers:
            self._poller.register(fd, select.EPOLLIN | select.EPOLLRDHUP | select.EPOLLET)
        self._publishers[fd] = publisher, audience

    def forget(self, fd: int) -> None:
        if self._publishers.pop(fd, None):
            self._poller.unregister(fd)
            self._put_off.discard(fd)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Frames wait in their sockets."""
        self._arrivals.stop()
        self._timer.stop()
        try:
            yield
        finally:
            self._tick()

    def _on_arrival(self) -> None:
        wait = min(self._allowed_at - monotonic(), self._settings.max_delay / 1000)
        if wait < 0.001 and not self._put_off:
            self._tick()
        else:
            self._arrivals.stop()
            self._timer = self._loop.timer(max(0, wait))
            self._timer.start(self._tick)

    def _tick(self) -> None:
        publishers, now = self._publishers, monotonic()
        ready, self._put_off, spent = dict.fromkeys(self._put_off, select.EPOLLIN), set(), 0
        ready.update(self._poller.poll(0, len(publishers) + 1))
        delay, self._ticks = self._settings.max_delay, self._ticks + 1
        is_crowded = len(ready) > GROUP and 0 < delay < PATIENT_DELAY
        turns = min(PATIENT_TURNS, int(PATIENT_DELAY / delay)) if is_crowded else 1
        for fd in sorted(ready):  # a fixed order keeps each stream's own interval even
            (publisher, audience), is_open = publishers[fd], ready[fd] == select.EPOLLIN
            if audience.is_patient and is_open and (fd + self._ticks) % turns:
                self._put_off.add(fd)
            else:
                self._due.append((publisher, READABLE if is_open else CLOSING))
                spent += READ_COST + audience.writes
        allowed_at = max(self._allowed_at, now - BURST) + spent / WRITES_PER_SECOND
        self._allowed_at = min(allowed_at, now + 2 * delay / 1000)
        if self._put_off:
            self._on_arrival()
        else:
            self._arrivals.start(self._on_arrival)
        self._release()

    def _release(self) -> None:
        due = self._due
        for _ in range(min(GROUP, len(due))):
            publisher, message = due.popleft()
            publisher.tell(message)
        if due:
            self._after_group.start(self._release)
