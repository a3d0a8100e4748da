"""The soak's course of events.

Two resident streams run throughout. A killed worker's streams start again on the survivor and stay
there, so each round also brings a guest stream that lives on the worker about to be killed.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fanout.errors import UserError
from loadgen.messages import Antics, Clip, clock
from loadgen.plan import Plan, Share
from loadgen.run import TICK, Run
from loadgen.soak.checks import LONGEST_WAIT
from loadgen.soak.record import Census, Record
from loadgen.soak.subject import GRACE, SURVIVOR, VICTIM, Subject

RESIDENT_STREAMS = 2
GUEST_SHARE = 0.2
SLOW, FROZEN = Share(10, is_percent=True), Share(5, is_percent=True)
CHURN = 0.01
"""The part of the audience that is replaced each second."""
RAMP = 300
NAP = 0.005
"""Delay is not measured, so the generator may rest."""
PATIENCE = 20
DRAIN_PATIENCE = GRACE + 60
GUEST_TRIES = 30


class Script(NamedTuple):
    viewers: int
    rounds: int
    round_seconds: float
    protocols: list[str]
    clip: Clip


class Soak:
    def __init__(self, subject: Subject, script: Script, say: Callable[[str], None]) -> None:
        self._subject, self._script, self._say = subject, script, say
        self._shows: list[Run] = []
        self._guest_numbers = itertools.count()
        self._until("the server to start", lambda: subject.is_ready)
        self._survivor = subject.workers()[SURVIVOR]
        self.record = Record(script.protocols, clock(), subject.census())

    def execute(self) -> Record:
        script, record, subject = self._script, self.record, self._subject
        guests = math.ceil(script.viewers * GUEST_SHARE)
        try:
            with self._show("resident", script.viewers - guests, RESIDENT_STREAMS) as resident:
                resident.invite()
                for number in range(script.rounds):
                    self._round(record.began + number * script.round_seconds * 1000, guests)
                    self._say(f"round {number + 1} of {script.rounds}: {self._progress()}")
                self._see_all_served(resident)
            record.after = self._drain()
            record.has_survivor = subject.workers().get(SURVIVOR) == self._survivor
        except UserError as error:
            record.error = str(error)
        except KeyboardInterrupt:
            record.error = "it was interrupted"
        record.log = subject.server.log
        return record

    def _round(self, began: float, guests: int) -> None:
        def wait_for_part(part: float) -> None:
            while clock() < began + part * self._script.round_seconds * 1000:
                self._tick()

        with self._guest_show(guests) as guest:
            guest.invite()
            wait_for_part(0.3)
            self._reload()
            wait_for_part(0.6)
            self._until("the viewers to join", self._have_viewers_joined)
            self._until("all to be on air", self._is_on_air)
            self.record.kills.append(kill := self._subject.kill_victim())
            self._until(
                "a new worker", lambda: self._subject.workers().get(VICTIM, kill.pid) != kill.pid
            )
            wait_for_part(0.85)
            self._reload()
            wait_for_part(1)
            self._see_all_served(guest)

    @contextlib.contextmanager
    def _guest_show(self, viewers: int) -> Iterator[Run]:
        """The kernel chooses a new stream's worker, so this tries names until it is the victim."""
        for number in itertools.islice(self._guest_numbers, GUEST_TRIES):
            with self._show(f"guest{number}", viewers, 1) as show:
                if show.plan.target.stream_name(0, 1) in self._subject.streams_on_victim():
                    yield show
                    return
        raise UserError(f"none of {GUEST_TRIES} new streams came to worker {VICTIM}")

    @contextlib.contextmanager
    def _show(self, name: str, viewers: int, streams: int) -> Iterator[Run]:
        script, server = self._script, self._subject.server
        first, *others = (server.target(name, protocol) for protocol in script.protocols)
        reconnect_every = script.round_seconds * 1000 / 3
        plan = Plan(
            first,
            viewers,
            math.inf,
            streams,
            ramp=RAMP,
            churn=max(1, CHURN * viewers),
            slow=SLOW,
            frozen=FROZEN,
            decode=Share(streams * len(script.protocols)),
            timeout=PATIENCE,
            clip=script.clip,
            publish_to=server.target(name),
            other_targets=tuple(others),
            antics=Antics(reconnect_every, jump_every=reconnect_every / 3),
            is_audited=True,
            nap=NAP,
        )
        plan.check()
        with Run(plan, self._note) as show:
            show.publish()
            self._shows.append(show)
            try:
                yield show
            finally:
                self._shows.remove(show)

    def _have_viewers_joined(self) -> bool:
        return all(show.totals.everyone.joined >= show.plan.viewers for show in self._shows)

    def _is_on_air(self) -> bool:
        """Those that the next kill will hit. Names that were only tried have no viewers."""
        return all(row.on_air for row in self._subject.streams_on_victim().values() if row.viewers)

    def _reload(self) -> None:
        self._subject.reload(self.record.reloads)
        self.record.reloads += 1

    def _see_all_served(self, show: Run) -> None:
        """A viewer that has silently stopped getting frames must not leave unnoticed."""
        now = clock()
        while self.record.longest_wait <= LONGEST_WAIT:
            self._tick()
            if all((sample.served_until or now) >= now for sample in show.samples):
                return

    def _drain(self) -> Census:
        deadline = time.monotonic() + DRAIN_PATIENCE
        while (census := self._subject.census()) != self.record.before:
            if time.monotonic() > deadline:
                break
            time.sleep(TICK)
        return census

    def _until(self, what: str, has_happened: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not has_happened():
            if time.monotonic() > deadline:
                raise UserError(f"waited {PATIENCE} s for {what}")
            self._tick()

    def _tick(self) -> None:
        time.sleep(TICK)
        for show in self._shows:
            show.collect()
            self._note(show)
        if len(self._shows) > 1:
            self.record.memory.append((clock(), self._subject.memory(self._survivor)))

    def _note(self, show: Run) -> None:
        self.record.add(show.samples, clock())
        if show.error:
            raise UserError(show.error)

    def _progress(self) -> str:
        record = self.record
        memory = ", ".join(f"{name} {mb:.1f}" for name, mb in record.memory[-1][1].items())
        return f"killed at {(record.kills[-1].at - record.began) / 1000:.2f} s; MB: {memory}"
