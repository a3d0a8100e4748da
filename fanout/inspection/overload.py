"""Decides whether this worker is too busy for more viewers.

Full CPU alone proves nothing: a storm of joins passes, and a Writer that is behind merges more.
What counts is that the video of those who already watch is late.
"""

import logging
from collections import deque

from actors.counters import backlog_of
from actors.meter import Sample
from fanout.board import Column
from fanout.context.gate import Gate
from fanout.control.reports import Diagnosis
from fanout.inspection.viewers import local_writer

log = logging.getLogger("fanout")
TOO_LATE, IN_TIME = 0.5, 0.3
SAMPLES = 2
MEDIA_PATH = ("publisher", "stream", "packager", "link", "http")


class Overload:
    def __init__(self, worker: int | None, gate: Gate) -> None:
        self._worker, self._row = worker, gate.row
        self._lateness = deque([0.0], maxlen=SAMPLES)

    @property
    def is_late(self) -> bool:
        return max(self._lateness) >= TOO_LATE

    def judge(self, sample: Sample, diagnoses: list[Diagnosis]) -> None:
        late = writer.lateness() if (writer := local_writer()) else 0.0
        if any(diagnosis.trouble == "saturated" for diagnosis in diagnoses):  # no one actor's fault
            waits = (backlog_of(actor)[1] for actor in sample.used if actor.kind in MEDIA_PATH)
            late = max([late, *waits])
        self._lateness.append(late)
        if not self._row[Column.SATURATED] and min(self._lateness) >= TOO_LATE:
            self._row[Column.SATURATED] = 1
            log.warning("worker %s is saturated, and takes no new viewers", self._worker)
        elif self._row[Column.SATURATED] and max(self._lateness) < IN_TIME:
            self._row[Column.SATURATED] = 0
            log.info("worker %s takes new viewers again", self._worker)
        if self._row[Column.SATURATED] and diagnoses:
            diagnoses[0].text += " It takes no new viewers."
