"""The loop of a child process: sockets, timed work, and the run's questions on standard input."""

import os
import select
import sys
import time
from abc import ABC, abstractmethod

import msgspec

from loadgen.messages import Job, Sample, clock

BATCH = 32
STDIN = 0
ASK, ASK_LAST = b"?", b"!"


class Loop(ABC):
    def __init__(self, job: Job) -> None:
        self.poller = select.epoll()
        self.poller.register(STDIN, select.EPOLLIN)
        self._nap = job.nap / 1000
        self.is_idle = True
        """The last poll left no ready socket waiting."""
        self.has_work = False
        """`work` left some for the next turn."""

    @abstractmethod
    def work(self, now: float) -> None:
        """Do what is due."""

    @abstractmethod
    def serve(self, ready: dict[int, int], now: float) -> None:
        """Attend to these descriptors, which were polled at `now`."""

    @abstractmethod
    def review(self, now: float, is_last: bool) -> Sample:
        """What has happened since the last review."""

    def run(self) -> None:
        question = ASK
        while question == ASK:
            self.work(now := clock())
            ready = dict(self.poller.poll(0, BATCH))
            self.is_idle, is_asked = len(ready) < BATCH, ready.pop(STDIN, 0)
            if ready:
                self.serve(ready, now)
            if is_asked:
                question = os.read(STDIN, 1)
                sample = self.review(clock(), question != ASK)
                sys.stdout.buffer.write(msgspec.json.encode(sample) + b"\n")
                sys.stdout.buffer.flush()
            elif self.is_idle and not self.has_work:
                # Not in epoll, where a server on this machine would pay for each wake-up.
                time.sleep(self._nap)
