"""Runs code that is not ours inside an actor, and interrupts it if it takes too long."""

from collections.abc import Callable
from time import monotonic, thread_time
from types import FrameType
from typing import Any

import gevent
import greenlet

from actors import alarm
from actors.code import PACKAGE_PREFIX
from actors.scheduler import scheduler

CHECKS_PER_LIMIT = 5
MAX_BLOCKED_SECONDS = 2.0
"""How long a call may hold the loop without using CPU, as in a blocking system call."""
MIN_PROCESS_PAUSE = 0.5
"""A check that is this late, not counting CPU time, means that the process was not running."""


class Interrupted(BaseException):
    """Not an Exception, so that `except Exception` does not swallow it."""


class Watchdog:
    """It checks only while there are calls, and costs an idle process nothing."""

    def __init__(self, compute_limit: float, wait_limit: float) -> None:
        self.compute_limit, self.wait_limit = compute_limit, wait_limit
        """A call may use `compute_limit` CPU seconds without waiting, and last `wait_limit`."""
        self._calls: dict[greenlet.greenlet, float] = {}
        self._excused_until = self._seen_since = 0.0
        self._check_count, self._cpu_when_seen = 0, 0.0
        """Only the checks read the CPU clock, since that costs a system call."""
        self._interval = self._checked_at = self._cpu_when_checked = 0.0
        self._extended_calls: dict[greenlet.greenlet, float] = {}
        self._timer: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Raises whatever the function raises, `Interrupted` among it."""
        if self._timer is None:
            self._start_checking()
        caller = greenlet.getcurrent()
        try:
            self._calls[caller] = monotonic()
            return function(*arguments)
        finally:
            del self._calls[caller]

    def extend_deadlines(self, seconds: float) -> None:
        """Exclude `seconds`, in which they could not run, from the duration of all open calls."""
        now = monotonic()
        for caller, began in self._calls.items():
            self._calls[caller] = min(now, began + seconds)

    def _start_checking(self) -> None:
        interval = self._interval = min(self.compute_limit, self.wait_limit) / CHECKS_PER_LIMIT
        self._checked_at, self._cpu_when_checked = monotonic(), thread_time()
        self._timer = gevent.get_hub().loop.timer(interval, interval)
        self._timer.start(self._check_waiting)
        alarm.listen(self._check_running, interval)

    def _check_running(self, frame: FrameType | None) -> None:
        now, cpu_seconds = monotonic(), thread_time()
        self._exclude_process_pause(now, cpu_seconds)
        began = self._calls.get(greenlet.getcurrent())
        # An exception inside the runtime would damage that, and not the caller.
        if began is None or frame is None or _module_of(frame).startswith("actors."):
            return
        if now - began > self.wait_limit:
            raise self._overdue()
        if _is_importing_a_library(frame):
            self._excused_until = now
            return
        since = max(began, scheduler.running_since, self._excused_until)
        if since != self._seen_since:
            self._seen_since, self._check_count, self._cpu_when_seen = since, 0, cpu_seconds
            return
        self._check_count += 1
        if (cpu_used := cpu_seconds - self._cpu_when_seen) > self.compute_limit:
            raise Interrupted(f"it ran for {self.compute_limit:g} s without a break")
        # Counted in checks, as a process that is stopped or descheduled gets none.
        blocked_limit = max(MAX_BLOCKED_SECONDS, self.compute_limit)
        if self._check_count * self._interval - cpu_used > blocked_limit:
            raise Interrupted(f"it blocked the event loop for {blocked_limit:g} s")

    def _exclude_process_pause(self, now: float, cpu_seconds: float) -> None:
        """Only once for each call: a loop of blocking C calls delays the checks likewise."""
        pause = now - self._checked_at - self._interval - (cpu_seconds - self._cpu_when_checked)
        self._checked_at, self._cpu_when_checked = now, cpu_seconds
        if pause >= MIN_PROCESS_PAUSE:
            for caller, began in self._calls.items():
                if self._extended_calls.get(caller) != began:
                    self._calls[caller] = min(now, began + pause)
            self._extended_calls = dict(self._calls)

    def _check_waiting(self) -> None:
        if not self._calls:
            self._timer.close()
            self._timer, self._extended_calls = None, {}
            alarm.forget(self._check_running)
        overdue = monotonic() - self.wait_limit
        for caller in list(self._calls):
            if self._calls.get(caller, overdue) < overdue:
                caller.throw(self._overdue())

    def _overdue(self) -> Interrupted:
        return Interrupted(f"it took more than {self.wait_limit:g} s")


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_importing_a_library(frame: FrameType | None) -> bool:
    """That is slow only once, and half an import would stay broken."""
    while frame is not None:
        is_library = "__spec__" in frame.f_globals and not _module_of(frame).startswith(
            PACKAGE_PREFIX
        )
        if frame.f_code.co_name == "<module>" and is_library:
            return True
        frame = frame.f_back
    return False
