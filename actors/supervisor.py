"""Restarts the children that end, until that happens too often."""

import contextlib
import enum
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from pykka import Timeout

from actors import registry
from actors.actor import Actor, handles
from actors.ref import Ref
from actors.signals import Down

RETRY_AFTER = 0.25


class Restart(enum.Enum):
    ALWAYS = "always"
    ON_CRASH = "on crash"
    NEVER = "never"


@dataclass(frozen=True)
class Child:
    start: Callable[[], Ref]
    restart: Restart = Restart.ALWAYS
    stop_timeout: float = 5.0
    """A child that takes longer to stop is killed."""


@dataclass(frozen=True)
class StartAgain:
    place: int
    cause: str


@dataclass(frozen=True)
class Adopt:
    """Starts more children, after those that it has."""

    children: Iterable[Child]


class RestartBudgetError(Exception):
    pass


class Supervisor(Actor):
    """Starts its children in order, restarts each on its own, and stops them in reverse.

    More than `max_restarts` within `period` seconds crashes the supervisor, which hands the
    problem to whoever watches it.
    """

    kind = "supervisor"

    def __init__(
        self, children: Iterable[Child], name: str = "", max_restarts: int = 5, period: float = 10
    ) -> None:
        super().__init__(name)
        self._specs = list(children)
        self._max_restarts, self._period = max_restarts, period
        self._restarts: deque[float] = deque()
        self.restart_count = 0
        self.children: dict[Ref, int] = {}
        """Each running child, with its place in the starting order."""

    def on_start(self) -> None:
        for place in range(len(self._specs)):
            self._start_child(place)

    def on_down(self, down: Down) -> None:
        place = self.children.pop(down.ref)
        restart = self._specs[place].restart
        if restart is Restart.NEVER or (restart is Restart.ON_CRASH and down.crash is None):
            return
        self._restart(StartAgain(place, str(down.crash or "a child stopped")))

    @handles(Adopt)
    def _adopt(self, order: Adopt) -> None:
        for child in order.children:
            self._specs.append(child)
            self._start_child(len(self._specs) - 1)

    @handles(StartAgain)
    def _restart(self, order: StartAgain) -> None:
        now = monotonic()
        self._restarts.append(now)
        self.restart_count += 1
        while self._restarts[0] < now - self._period:
            self._restarts.popleft()
        if len(self._restarts) > self._max_restarts:
            raise RestartBudgetError(
                f"more than {self._max_restarts} restarts in {self._period:g} s; "
                f"the last: {order.cause}"
            )
        try:
            self._start_child(order.place)
        except Exception as error:
            self.after(RETRY_AFTER, StartAgain(order.place, f"a child did not start: {error!r}"))

    def on_stop(self) -> None:
        for ref, place in sorted(self.children.items(), key=lambda child: -child[1]):
            with contextlib.suppress(Timeout):
                ref.stop(timeout=self._specs[place].stop_timeout)
            if ref.is_local and (straggler := registry.actors.get(int(ref.id))):
                straggler.kill()

    def _start_child(self, place: int) -> None:
        ref = self._specs[place].start()
        self.children[ref] = place
        self.monitor(ref)
