"""One run: publish, ramp up, settle, and measure."""

import contextlib
import enum
import os
import time
from collections.abc import Callable

from loadgen import usage
from loadgen.crew import Crew
from loadgen.messages import Sample
from loadgen.plan import Plan
from loadgen.totals import Totals, Window

TICK = 0.5
SETTLE = 1
LEAD_IN = 2.2
"""MediaMTX turns viewers away until it has studied a stream for 2 s."""
ENOUGH_FAILURES = 10
"""With so many, and no frame for anyone, there is no point in dialling the rest."""


class Phase(enum.Enum):
    PUBLISHING = "publishing"
    JOINING = "joining"
    MEASURING = "measuring"
    DONE = "done"


class Run(contextlib.ExitStack):
    """`execute` does it all. For another order of events, enter it and call the steps."""

    def __init__(
        self,
        plan: Plan,
        on_tick: Callable[[Run], None] = lambda _: None,
        is_interrupted: Callable[[], bool] = bool,
    ) -> None:
        super().__init__()
        self.plan, self._on_tick, self.is_interrupted = plan, on_tick, is_interrupted
        self.phase = Phase.PUBLISHING
        self.totals = Totals(time.monotonic())
        self.on_air = 0
        self.error = ""
        self.ramp_seconds = 0.0
        self.cores, self.memory_mb = 0.0, 0
        """The generator's own use, over the window."""
        self.samples: list[Sample] = []
        """The latest."""
        self._crew = self.enter_context(Crew())

    def execute(self) -> None:
        self.plan.check()
        with self:
            if self.plan.clip is not None:
                self.publish()
                self.tick_for(LEAD_IN)
            if self._goes_on():
                self.invite()
                self._watch()
        self.phase = Phase.DONE

    def publish(self) -> None:
        """Returns once every stream is on air."""
        self._crew.hire(self.plan.publishing())
        while self.on_air < self.plan.streams and self._goes_on():
            self._tick(TICK / 5)

    def invite(self) -> None:
        """Viewers begin to dial."""
        self._crew.hire(self.plan.watching())
        self.phase, self.totals = Phase.JOINING, Totals(time.monotonic())

    def await_viewers(self) -> None:
        plan, counts = self.plan, self.totals.everyone
        while counts.joined - counts.left + counts.failed < plan.viewers and self._goes_on():
            if plan.churn and counts.joined + counts.failed >= plan.viewers:
                break  # someone is always on the way in
            self._tick(TICK)
        self.ramp_seconds = time.monotonic() - self.totals.began

    def measure(self, seconds: float) -> Window:
        self.phase, self.totals.window = Phase.MEASURING, Window(self.totals.window.ended)
        self._on_tick(self)
        self.tick_for(seconds)
        return self.totals.window

    def _watch(self) -> None:
        pids = usage.family(os.getpid())
        used = usage.cpu_seconds(pids)
        self.await_viewers()
        self.tick_for(SETTLE)
        if self._goes_on():
            used = usage.cpu_seconds(pids)
            self.measure(self.plan.duration)
        self.cores = self.totals.window.rate(usage.cpu_seconds(pids) - used)
        self.memory_mb = usage.memory_mb(pids)
        self.collect(is_last=True)

    def _goes_on(self) -> bool:
        return not self.error and not self.is_interrupted()

    def tick_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and self._goes_on():
            self._tick(left if left < 1.5 * TICK else TICK)

    def _tick(self, seconds: float) -> None:
        time.sleep(seconds)
        self.collect()
        self._on_tick(self)

    def collect(self, is_last: bool = False) -> None:
        samples, plan, totals = self._crew.ask(is_last), self.plan, self.totals
        self.samples = samples
        totals.add(samples, time.monotonic())
        if is_last:
            totals.timeline.pop()  # too short for a rate
        self.on_air = sum(sample.on_air for sample in samples)
        self.error = self.error or max(sample.error for sample in samples)
        counts = totals.everyone
        is_hopeless = not counts.frames and counts.failed >= min(plan.viewers, ENOUGH_FAILURES)
        is_deserted = counts.failed + counts.dropped >= plan.viewers
        if not self.error and not plan.is_audited and (is_hopeless or is_deserted):
            reasons = counts.drops or counts.failures
            what = "lost every viewer of" if counts.joined else "cannot play"
            self.error = f"{what} {plan.target}: {max(reasons, key=reasons.__getitem__)}"
