"""Where one actor spends its time, by sampling its stack."""

from collections import Counter
from types import FrameType
from typing import NamedTuple

from actors import alarm
from actors.actor import Actor
from actors.scheduler import scheduler

INTERVAL = 0.005
DEEPEST = 64


class Line(NamedTuple):
    file: str
    number: int
    function: str


Stack = tuple[Line, ...]
"""The handler first, and the innermost call last."""


def stack_from(frame: FrameType | None) -> Stack:
    lines = []
    while frame is not None and frame.f_code is not Actor._actor_run.__code__:
        lines.append(Line(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_qualname))
        frame = frame.f_back
    return tuple(reversed(lines[:DEEPEST]))


def waiting_stack(actor: Actor) -> Stack:
    """Empty unless the actor is waiting inside a handler."""
    return stack_from(actor.runner.gr_frame) if actor.runner is not None else ()


class Profiler:
    """Samples from its creation until `stop`."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.samples = 0
        self.running: Counter[Stack] = Counter()
        self.waiting: Counter[Stack] = Counter()
        alarm.listen(self._sample, INTERVAL)

    def stop(self) -> None:
        alarm.forget(self._sample)

    def _sample(self, frame: FrameType | None) -> None:
        self.samples += 1
        is_running = scheduler.current is self.actor and self.actor.runner is not None
        if stack := stack_from(frame) if is_running else waiting_stack(self.actor):
            (self.running if is_running else self.waiting)[stack] += 1
