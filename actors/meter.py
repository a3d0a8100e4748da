"""Rates over the last interval. Only actors that did something are visited."""

from collections import deque
from time import monotonic
from typing import NamedTuple, cast

from actors import registry
from actors.actor import Actor
from actors.scheduler import scheduler


class Sample(NamedTuple):
    seconds: float
    used: dict[Actor, tuple[float, int]]
    """CPU seconds and messages, for each actor that ran or has mail. Some may have ended."""
    loop_cpu_seconds: float
    longest_hold: float
    holder: Actor | None
    """The actor that kept the loop longest without a break."""


class Meter:
    """One in a process. It must be sampled regularly, as it holds on to what ran meanwhile."""

    def __init__(self) -> None:
        scheduler.woken = deque(registry.actors.values())
        self._at, self._loop_cpu = monotonic(), scheduler.loop_cpu_seconds

    def sample(self) -> Sample:
        scheduler.charge()
        active = cast(set[Actor], set(scheduler.woken))
        scheduler.woken = deque([actor for actor in active if actor.mailbox.is_busy()])
        used = {}
        for actor in active:
            cpu, messages = actor.metered
            actor.metered = actor.cpu_seconds, actor.messages_handled
            used[actor] = actor.cpu_seconds - cpu, actor.messages_handled - messages
        now, loop_cpu = monotonic(), scheduler.loop_cpu_seconds
        held, holder = scheduler.longest_hold
        holder = holder if isinstance(holder, Actor) else None
        sample = Sample(now - self._at, used, loop_cpu - self._loop_cpu, held, holder)
        self._at, self._loop_cpu, scheduler.longest_hold = now, loop_cpu, (0.0, None)
        return sample
