"""Shares the process's one interval timer, whose signal gets into even a spinning handler."""

import atexit
import signal
from collections.abc import Callable
from types import FrameType

Listener = Callable[[FrameType | None], None]
_listeners: dict[Listener, float] = {}
# Python gives up its handlers as it ends, and the next ring would kill the process.
atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)


def listen(listener: Listener, interval: float) -> None:
    """Call it with the interrupted frame, at least this often."""
    signal.signal(signal.SIGALRM, _ring)
    _listeners[listener] = interval
    _set_timer()


def forget(listener: Listener) -> None:
    _listeners.pop(listener, None)
    _set_timer()


def _set_timer() -> None:
    interval = min(_listeners.values(), default=0)
    signal.setitimer(signal.ITIMER_REAL, interval, interval)


def _ring(_number: int, frame: FrameType | None) -> None:
    for listener in list(_listeners):
        listener(frame)
