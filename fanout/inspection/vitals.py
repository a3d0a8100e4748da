"""What the kernel and the loop say about this process."""

import os
import time
from pathlib import Path
from typing import Any

import gevent

from actors.meter import Sample
from fanout.control.reports import Process

LAG_CHECK_EVERY = 0.1
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


class Vitals:
    def __init__(self, worker: int | None) -> None:
        self._worker = worker
        # Kept open, so that they can be read when descriptors have run out.
        self._statm = Path("/proc/self/statm").open("rb", buffering=0)  # noqa: SIM115
        schedstat = Path("/proc/self/schedstat")
        self._schedstat = schedstat.open("rb", buffering=0) if schedstat.exists() else None
        self._cpu, self._waited = time.process_time(), self._core_wait()
        self._lag, self._checked_at = 0.0, time.monotonic()
        self._timer: Any = gevent.get_hub().loop.timer(LAG_CHECK_EVERY, LAG_CHECK_EVERY)
        if worker is not None:
            self._timer.start(self._check_lag)

    def close(self) -> None:
        self._timer.close()

    def read(self, sample: Sample) -> Process:
        cpu, waited, percent = time.process_time(), self._core_wait(), 100 / sample.seconds
        process = Process(
            self._worker,
            os.getpid(),
            cpu=(cpu - self._cpu) * percent,
            actor_cpu=sum([used[0] for used in sample.used.values()]) * percent,
            loop_cpu=sample.loop_cpu_seconds * percent,
            core_wait=(waited - self._waited) * percent,
            memory=_second_number(self._statm.fileno()) * PAGE_SIZE,
            lag=max(self._lag, sample.longest_hold),
        )
        self._cpu, self._waited, self._lag = cpu, waited, 0.0
        return process

    def _core_wait(self) -> float:
        return _second_number(self._schedstat.fileno()) / 1e9 if self._schedstat else 0.0

    def _check_lag(self) -> None:
        now = time.monotonic()
        self._lag = max(self._lag, now - self._checked_at - LAG_CHECK_EVERY)
        self._checked_at = now


def _second_number(fd: int) -> int:
    return int(os.pread(fd, 256, 0).split()[1])
