"""Says in plain words what ails this process, if anything."""

import heapq
from collections import defaultdict, deque

from actors import Actor
from actors.counters import backlog_of
from actors.meter import Sample
from actors.profiler import Profiler
from fanout.control.reports import ActorRow, Diagnosis, Line, Process
from fanout.inspection.ranking import Ranking
from fanout.inspection.stacks import counts_of, hottest_line
from fanout.inspection.streams import StreamGauge
from fanout.settings import Settings
from fanout.text import counted

BACKLOG_AGE = 0.5
LONG_HOLD = 0.25
SATURATED = 90
LATE = 1.0
SUSPECTS = 500
MEMORY = 3
"""A long hold stays in the diagnosis for this many samples, so that it can be read."""


class Doctor:
    """One cause makes many symptoms, so only the most basic one is named."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._holds: deque[tuple[float, Actor | None]] = deque(maxlen=MEMORY)
        self._loads: deque[float] = deque([0.0], maxlen=2)
        self._profiler: Profiler | None = None
        self._hot_line: Line | None = None

    def close(self) -> None:
        self._follow(None)

    def diagnose(
        self, sample: Sample, process: Process, ranking: Ranking, streams: StreamGauge
    ) -> list[Diagnosis]:
        starved_for = process.core_wait / 100 * sample.seconds
        self._holds.append((sample.longest_hold - starved_for, sample.holder))
        self._loads.append(process.cpu + process.core_wait)
        held, holder = max(self._holds, key=lambda hold: hold[0])
        where = "The master" if process.worker is None else f"Worker {process.worker}"
        is_saturated = min(self._loads) >= SATURATED
        if laggard := _laggard(sample, is_saturated):
            row, place = ranking.row(laggard), self._follow(laggard)
            unit = "frame" if row.kind in ("stream", "writer", "packager") else "message"
            text = (
                f"{_name(row)} cannot keep up{place}: {counted(row.mailbox, unit)} waiting, "
                f"the oldest for {row.mailbox_age:.1f} s, at {row.cpu:.0f}% CPU."
            )
            return [Diagnosis("backlog", text, row.id)]
        if held >= LONG_HOLD and holder is not None:
            row, place = ranking.row(holder), self._follow(holder)
            text = f"{where}'s loop was blocked for {held:.1f} s by {row.title}{place}."
            return [Diagnosis("blocked", text, row.id)]
        self._follow(None)
        if is_saturated:
            return [_saturation(where, process, sample, ranking)]
        return self._late_publishers(ranking, streams) if process.lag < LATE / 2 else []

    def _late_publishers(self, ranking: Ranking, streams: StreamGauge) -> list[Diagnosis]:
        too_late = LATE + self._settings.max_delay / 1000
        late = [trace for trace in streams.traces.values() if trace.late >= too_late]
        if not late:
            return []
        worst = max(late, key=lambda trace: trace.late)
        others = f" (and {len(late) - 1} more)" if len(late) > 1 else ""
        text = (
            f"The publisher of {worst.stream.name}{others} sends late: it has fallen "
            f"{worst.late:.1f} s behind. Check its encoder and uplink."
        )
        return [Diagnosis("late-publisher", text, ranking.row(worst.stream).id)]

    def _follow(self, suspect: Actor | None) -> str:
        """Profile the suspect for as long as it is one. Returns where it has been found."""
        if self._profiler is not None:
            self._profiler.stop()
            line = hottest_line(counts_of(self._profiler)) or self._hot_line
            self._hot_line = line if self._profiler.actor is suspect else None
        self._profiler = Profiler(suspect) if suspect is not None else None
        return f" in {self._hot_line}" if self._hot_line else ""


def _laggard(sample: Sample, is_saturated: bool) -> Actor | None:
    behind = [
        actor
        for actor in sample.used
        if actor.mailbox.letters and backlog_of(actor)[1] >= BACKLOG_AGE
        if actor.kind != "filer"  # waiting for the disk has a diagnosis of its own
    ]
    if not behind:
        return None
    worst = max(behind, key=lambda actor: (sample.used[actor][0], actor.kind == "stream"))
    # On a saturated worker everyone is behind, and that is one actor's fault only if it takes most.
    total = sum([used[0] for used in sample.used.values()])
    is_to_blame = sample.used[worst][0] > total / 2 and worst.kind != "writer"
    return worst if is_to_blame or not is_saturated else None


def _saturation(where: str, process: Process, sample: Sample, ranking: Ranking) -> Diagnosis:
    """Many short-lived actors can be the cause together, so it looks at kinds."""
    kinds: dict[str, list[ActorRow]] = defaultdict(list)
    for actor in heapq.nlargest(SUSPECTS, sample.used, key=sample.used.__getitem__):
        kinds[actor.kind].append(ranking.row(actor))
    rows = max(kinds.values(), key=lambda rows: sum(row.cpu for row in rows))
    share, who = sum(row.cpu for row in rows), counted(len(rows), rows[0].kind)
    if rows[0].cpu > share / 2:
        share, who = rows[0].cpu, rows[0].title
    if process.core_wait > process.cpu:
        cause = f"it gets only {process.cpu:.0f}% of a core, as other processes take the rest"
    else:
        cause = f"{process.cpu:.0f}% CPU, the largest share ({share:.0f}%) in {who}"
    return Diagnosis("saturated", f"{where} is saturated: {cause}.", rows[0].id)


def _name(row: ActorRow) -> str:
    return row.title[:1].upper() + row.title[1:]
