"""Keeps the journal, and notices a worker that has stopped reporting."""

import contextlib
import os
from pathlib import Path
from time import monotonic

import msgspec

from actors import ASK_ERRORS, Actor, handles, named
from actors.ref import THIS_NODE
from fanout.control.reports import Process, Stuck
from fanout.inspection.messages import REPORT_EVERY, Report
from fanout.inspection.stuck import WhyStuck
from fanout.master.reloader import Review
from fanout.master.server import Server

OVERDUE = REPORT_EVERY + 0.75


class Tick:
    pass


class Observer(Actor):
    kind = "observer"

    def __init__(self, server: Server) -> None:
        super().__init__()
        self.register("observer")
        self._server, self._workers, self._journal = server, server.workers, server.journal
        self._heard_at: dict[int, float] = {}
        self.every(REPORT_EVERY, Tick())

    @handles(Report)
    def _record(self, report: Report) -> None:
        self._heard_at[report.process.pid] = monotonic()
        self._journal.add(report)
        if report.handlers is not None and report.handlers.errors:
            named("reloader").tell(Review())

    @handles(Tick)
    def _tick(self, _: Tick) -> None:
        now, journal = monotonic(), self._journal
        if self._server.is_frozen:  # workers that an upgrade has suspended are not stuck
            self._heard_at.clear()
        self._heard_at = {pid: self._heard_at.get(pid, now) for pid in self._workers.values()}
        journal.keep_only([THIS_NODE, *self._heard_at])
        for worker, pid in list(self._workers.items()):
            if (silence := now - self._heard_at[pid]) > OVERDUE:
                with contextlib.suppress(OSError, *ASK_ERRORS):
                    self._mark_stuck(worker, pid, silence)
        journal.history.append(journal.now())

    def _mark_stuck(self, worker: int, pid: int, silence: float) -> None:
        began, cpu_before = monotonic(), _cpu_seconds(pid)
        stuck: Stuck = named(f"worker {worker}").ask(WhyStuck())
        cpu = min(100.0, 100 * (_cpu_seconds(pid) - cpu_before) / (monotonic() - began))
        stuck.seconds = silence - REPORT_EVERY / 2
        if stuck.actor is not None:
            stuck.actor.cpu, stuck.actor.mailbox_age = cpu, stuck.seconds
        last = self._journal.reports.get(worker)
        known = last.process if last else Process(worker, pid, 0, 0, 0, 0, 0, 0)
        changes = {"cpu": cpu, "lag": stuck.seconds, "throughput": 0.0, "stuck": stuck}
        self._journal.add(Report(msgspec.structs.replace(known, **changes)))


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
