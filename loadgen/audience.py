"""The viewers of one process: when each comes and goes."""

import math
import random
from collections import deque

from loadgen.connection import FAULTS
from loadgen.continuous import Continuous, Receiver
from loadgen.hls.player import Player, Players
from loadgen.ledger import Ledger
from loadgen.loop import BATCH, Loop
from loadgen.messages import Habit, Sample, Seat, Watch, clock
from loadgen.probe import Probe
from loadgen.viewer import Viewer

DIALS_PER_TURN = 4
LONGEST_HOLD = 20
"""Dialling waits, for up to this long, while sockets do: or joins would time our own queue.
An audited run keeps its schedule regardless."""
RETRY_AFTER = 1000


class Audience(Loop):
    def __init__(self, job: Watch) -> None:
        super().__init__(job)
        self._job, self._ledger = job, Ledger(job, self._on_loss)
        self._receiver = Receiver(self.poller, self._ledger)
        self._players = Players(self.poller, self._ledger)
        self._viewers: dict[Seat, Viewer] = {}
        self._waiting = deque(job.seats)
        self._returning: deque[tuple[float, Seat]] = deque()
        self._probe = Probe(self.poller)
        self._next_dial, self._next_churn = clock(), math.inf
        self._may_dial_at = 0.0

    def work(self, now: float) -> None:
        job = self._job
        self._probe.send_if_due(now)
        may_dial = self.is_idle or now - self._may_dial_at > LONGEST_HOLD
        if may_dial:
            self._may_dial_at = now
        for _ in range(BATCH if job.is_audited else DIALS_PER_TURN * may_dial):
            if self._waiting and now >= self._next_dial:
                self._next_dial += 1000 / job.ramp
                self._dial(self._waiting.popleft(), now)
                if job.churn:
                    self._next_churn = math.inf if self._waiting else now
            elif self._returning and now >= self._returning[0][0]:
                self._dial(self._returning.popleft()[1], now)
            elif now >= self._next_churn:
                self._next_churn += 1000 / job.churn
                self._replace_one(now)
            else:
                break
        self.has_work = self._receiver.work(now) | self._players.work(now)

    def serve(self, ready: dict[int, int], now: float) -> None:
        probe, ledger = self._probe, self._ledger
        has_probe = ready.pop(probe.fd, 0)
        self._players.serve(ready, now)
        self._receiver.serve(ready, now)
        if has_probe:
            probe.arrive(now, ledger.frames, ledger.sample.read_waits)
            ledger.frames = 0

    def review(self, now: float, is_last: bool) -> Sample:
        ledger = self._ledger
        for viewer in list(self._viewers.values()):
            if now - viewer.media > viewer.most_lag:
                viewer.rebuffer(now, 0, ledger.counts(viewer))
            try:
                viewer.review(now)
            except FAULTS as fault:
                ledger.lose(viewer, fault)
        if is_last:
            ledger.count_overdue(self._viewers.values(), now)
        if self._job.is_audited:
            habits = Habit.NORMAL, Habit.DECODING
            checking = (viewer for viewer in self._viewers.values() if viewer.habit in habits)
            if last := min(checking, key=ledger.served_until, default=None):
                ledger.sample.served_until = ledger.served_until(last)
                ledger.sample.last_served = f"{last.target}, stream {last.seat.stream}"
        sample, ledger.sample = ledger.sample, Sample()
        sample.undialled = len(self._waiting)
        return sample

    def _dial(self, seat: Seat, now: float) -> None:
        viewer: Viewer
        if self._job.targets[seat.target].protocol == "hls":
            viewer = self._viewers[seat] = Player(self._players, seat, now)
        else:
            viewer = self._viewers[seat] = Continuous(self._receiver, seat, now)
        try:
            viewer.dial()
        except OSError as fault:
            self._ledger.lose(viewer, fault)

    def _replace_one(self, now: float) -> None:
        viewer = self._viewers.get(random.choice(self._job.seats))
        if viewer is not None and viewer.joined_at < now:
            self._ledger.counts(viewer).left += 1
            viewer.close()
            self._dial(viewer.seat, now)

    def _on_loss(self, viewer: Viewer) -> None:
        self._viewers.pop(viewer.seat).close()
        if self._job.is_audited:
            self._returning.append((clock() + RETRY_AFTER, viewer.seat))
