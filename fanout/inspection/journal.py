"""The master's record of what the processes have reported."""

import time
from collections import Counter, deque
from collections.abc import Collection
from typing import get_args

import msgspec

from fanout.control.reports import (
    ActorRow,
    CrashRow,
    Diagnosis,
    Moment,
    Stuck,
    Trouble,
    Version,
    ranked,
)
from fanout.inspection.messages import REPORT_EVERY, Report
from fanout.inspection.stacks import telling_line
from fanout.text import counted

HISTORY_SECONDS = 600
KEPT_ACTORS = 10
"""Of each moment, this many by CPU and as many by mailbox."""
KEPT_CRASHES = 20


class Journal:
    def __init__(self) -> None:
        self.history: deque[Moment] = deque(maxlen=int(HISTORY_SECONDS / REPORT_EVERY))
        self.crashes: deque[CrashRow] = deque(maxlen=KEPT_CRASHES)
        self.versions: deque[Version] = deque(maxlen=2)
        self.reports: dict[int | None, Report] = {}
        self.bytes_sent = self.skips = self.crash_count = 0
        self.is_draining = False

    def add(self, report: Report) -> None:
        self.reports[report.process.worker] = report
        self.bytes_sent += report.bytes_sent
        self.skips += report.skips
        self.crash_count += len(report.crashes)
        self.crashes.extend(report.crashes)
        if (new := report.handlers) and (running := self.versions[-1]).number == new.number:
            # Replaced and not changed, since the history refers to the old figures.
            calls = dict(Counter(running.calls) + Counter(new.calls))
            errors = dict(Counter(running.errors) + Counter(new.errors))
            self.versions[-1] = msgspec.structs.replace(running, calls=calls, errors=errors)

    def keep_only(self, pids: Collection[int]) -> None:
        reports = self.reports.items()
        self.reports = {worker: report for worker, report in reports if report.process.pid in pids}

    def stuck(self, worker: int | None) -> Stuck | None:
        return self.reports[worker].process.stuck if worker in self.reports else None

    def last_known_actors(self, worker: int | None) -> list[ActorRow]:
        if (stuck := self.stuck(worker)) is not None:
            return [stuck.actor] if stuck.actor else []  # the others are certainly not running
        return self.reports[worker].top if worker in self.reports else []

    def now(self) -> Moment:
        workers = sorted(self.reports, key=lambda worker: -1 if worker is None else worker)
        processes = [self.reports[worker].process for worker in workers]
        rows = [row for worker in workers for row in self.last_known_actors(worker)]
        kept = ranked(rows, "cpu")[:KEPT_ACTORS] + ranked(rows, "mailbox")[:KEPT_ACTORS]
        return Moment(
            time.time(),
            sum(process.viewers for process in processes),
            sum(process.streams for process in processes),
            sum(process.throughput for process in processes),
            processes,
            self._diagnoses(),
            list({row.id: row for row in kept}.values()),
            [version for version in self.versions if version.number],
        )

    def _diagnoses(self) -> list[Diagnosis]:
        found = []
        for worker, report in self.reports.items():
            stuck = report.process.stuck
            found += [_stuck_diagnosis(worker, stuck)] if stuck else report.diagnoses
        if slowest := [report.slowest for report in self.reports.values() if report.slowest]:
            count = sum(report.slow_viewers for report in self.reports.values())
            worst = ranked(slowest, "age")[0]
            text = (
                f"Slow network for {counted(count, 'viewer')}: the worst, {worst.peer} on "
                f"{worst.name}, is {worst.mailbox_age:.1f} s behind. Others are not affected."
            )
            found.append(Diagnosis("slow-viewers", text, worst.id))
        if self.is_draining:
            text = "Draining: /healthz turns new viewers away. `fanout drain --undo` ends that."
            found.append(Diagnosis("draining", text))
        return sorted(found, key=lambda diagnosis: get_args(Trouble).index(diagnosis.trouble))


def _stuck_diagnosis(worker: int | None, stuck: Stuck) -> Diagnosis:
    who = f" by {stuck.actor.title}" if stuck.actor else ""
    place = f" in {telling_line(stuck.stack)}" if stuck.stack else " (the process may be stopped)"
    text = f"Worker {worker} is stuck: its loop is blocked{who}{place}, for {stuck.seconds:.0f} s."
    return Diagnosis("blocked", text, stuck.actor.id if stuck.actor else None)
