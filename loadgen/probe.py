"""Measures how long ready sockets wait for this process."""

import math
import os
import select

from loadgen.messages import Bins, clock, count

INTERVAL = 5


class Probe:
    """A descriptor that is made ready on a schedule, and queues in epoll behind the sockets.

    CPU use cannot tell this: a busy loop may be keeping up, and a starved one looks idle.
    """

    def __init__(self, poller: select.epoll) -> None:
        self.fd = os.eventfd(0)
        poller.register(self.fd, select.EPOLLIN)
        self._due = self._sent_for = clock()

    def send_if_due(self, now: float) -> None:
        if now >= self._due:
            self._sent_for, self._due = self._due, math.inf
            os.eventfd_write(self.fd, 1)

    def arrive(self, polled_at: float, frames: int, waits: Bins) -> None:
        """Its wait counts once for each frame that was read since it last came through."""
        os.eventfd_read(self.fd)
        if frames:
            count(waits, clock() - self._sent_for, frames)
        self._due = polled_at + INTERVAL
