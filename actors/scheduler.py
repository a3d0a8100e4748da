"""Runs the actors that have mail, and charges each one its CPU time.

Actors have no greenlet of their own. One runner greenlet serves them in turn, so a message costs
no switch and an idle actor no stack. A handler that waits keeps its runner, and another runner
takes over the queue.
"""

import heapq
import itertools
from collections import deque
from time import monotonic, thread_time
from typing import Any, ClassVar, Protocol

import gevent
import greenlet
from gevent.event import Event

TIME_SLICE = 0.002
SPARE_RUNNERS = 8
BRIEF = 0.0001
"""A run this short is charged by the wall clock, as reading the CPU clock costs a system call."""


class Runnable(Protocol):
    cpu_seconds: float
    is_urgent: ClassVar[bool]

    def _actor_run(self, runner: Runner, deadline: float) -> bool:
        """Handle mail until the deadline. True if some is left."""


class Runner(greenlet.greenlet):
    serving: Runnable | None = None
    is_retired = False


class Resume:
    """Stands in the queue for a handler that has called `breathe`."""

    is_urgent: ClassVar[bool] = False

    def __init__(self) -> None:
        self.cpu_seconds, self.turn = 0.0, Event()

    def _actor_run(self, runner: Runner, deadline: float) -> bool:
        self.turn.set()
        return False


class Scheduler:
    def __init__(self) -> None:
        self.current: Runnable | None = None
        self.loop_cpu_seconds = 0.0
        """CPU spent outside any actor: polling, timers and plain greenlets."""
        self.running_since = 0.0
        """When the current actor last got the CPU."""
        self.longest_hold: tuple[float, Runnable | None] = (0.0, None)
        """The longest that one actor has kept the loop, for a `Meter` to read and reset."""
        self.woken: deque[Runnable] = deque(maxlen=0)
        """Keeps nothing until a `Meter` wants to know."""
        self._ready: deque[Runnable] = deque()
        self._resting: list[tuple[float, int, Runnable]] = []
        self._tie_breaker = itertools.count()
        self._spare_runners: list[Runner] = []
        self._turn_is_booked = False
        self._turn_ends = 0.0
        self._charged_until = thread_time()
        self._hub: Any = gevent.get_hub()
        self._after_poll = self._hub.loop.timer(0)
        greenlet.settrace(self._on_switch)

    def wake(self, actor: Runnable) -> None:
        self._ready.append(actor)
        self.woken.append(actor)
        if not self._turn_is_booked:
            self._book_turn()

    def retire(self, runner: Runner) -> None:
        """A crashed handler may have left a timeout aimed at its runner, so nobody else gets it."""
        runner.is_retired, self._turn_ends = True, 0.0

    def breathe(self) -> None:
        """In a long handler: let the others run if this slice is used up."""
        now = monotonic()
        if self.current is not None and (ran := now - self.running_since) >= TIME_SLICE:
            resume = Resume()
            self._rest(resume, now + ran)
            resume.turn.wait()

    def charge(self) -> None:
        """Book the CPU used since the last call to whoever is running."""
        now = max(thread_time(), self._charged_until)
        if self.current is None:
            self.loop_cpu_seconds += now - self._charged_until
        else:
            self.current.cpu_seconds += now - self._charged_until
            if (held := monotonic() - self.running_since) > self.longest_hold[0]:
                self.longest_hold = held, self.current
        self._charged_until = now

    def _on_switch(self, _event: str, greenlets: tuple[Any, Any]) -> None:
        self.charge()
        self.current = getattr(greenlets[1], "serving", None)
        self.running_since = monotonic()

    def _book_turn(self) -> None:
        self._turn_is_booked = True
        self._hub.loop.run_callback(self._turn)

    def _turn(self) -> None:
        """Run actors for one slice, then let the loop poll its sockets."""
        ready, resting, now = self._ready, self._resting, monotonic()
        self._turn_ends = now + TIME_SLICE
        while resting and (resting[0][0] <= now or not ready):
            rested = heapq.heappop(resting)[2]
            (ready.appendleft if rested.is_urgent else ready.append)(rested)
        while ready and monotonic() < self._turn_ends:
            spares = self._spare_runners
            (spares.pop() if spares else Runner(self._serve, self._hub)).switch()
        if ready or resting:
            self._after_poll.start(self._book_turn)
        else:
            self._turn_is_booked = False

    def _serve(self) -> None:
        runner: Any = greenlet.getcurrent()
        ready = self._ready
        while True:
            now = monotonic()
            while ready and now < self._turn_ends:
                actor = self.current = runner.serving = ready.popleft()
                began = self.running_since = now
                cpu_before, charged_until = actor.cpu_seconds, self._charged_until
                has_mail = actor._actor_run(runner, now + TIME_SLICE)
                now = monotonic()
                if now - began < BRIEF and charged_until == self._charged_until:
                    spent = now - began
                    actor.cpu_seconds = cpu_before + spent
                    self._charged_until = charged_until + spent
                else:
                    self.charge()
                if has_mail:
                    used = actor.cpu_seconds - cpu_before
                    self._rest(actor, now + (min(used, TIME_SLICE) if actor.is_urgent else used))
            self.current = runner.serving = None
            actor = None  # type: ignore[assignment]  # a spare runner must not keep it alive
            if runner.is_retired or len(self._spare_runners) >= SPARE_RUNNERS:
                return
            self._spare_runners.append(runner)
            self._hub.switch()

    def _rest(self, actor: Runnable, until: float) -> None:
        """An actor that used up its slice gives the others as much time as it took."""
        heapq.heappush(self._resting, (until, next(self._tie_breaker), actor))
        if not self._turn_is_booked:
            self._turn_is_booked = True
            self._after_poll.start(self._book_turn)


scheduler = Scheduler()
breathe = scheduler.breathe
