"""Books what happens to the viewers of one process."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from fanout.media.frame import Frame
from loadgen.checker import Checker
from loadgen.connection import explain
from loadgen.formats.base import Format
from loadgen.messages import (
    BINS_PER_MS,
    Counts,
    Gap,
    Habit,
    Incident,
    Mishap,
    Sample,
    Watch,
    clock,
    count,
)
from loadgen.trail import Step, Trail
from loadgen.viewer import Viewer

WORTH_SHARING = 4
MOST_REASONS = 20


class Ledger:
    def __init__(self, job: Watch, on_loss: Callable[[Viewer], None]) -> None:
        self.job, self.sample, self._on_loss = job, Sample(), on_loss
        self.frames = 0
        """Read by viewers that are timed, since the probe last took this."""
        self._reasons: set[str] = set()
        is_shared = len(job.seats) >= WORTH_SHARING * job.streams
        self._trail = Trail(job.streams * len(job.targets)) if is_shared else None

    def checker(self, viewer: Viewer, format: Format) -> Checker:
        is_ours = self.job.is_ours
        checker = Checker(format, self._trail, is_ours, viewer.dialled if is_ours else 0)
        if viewer.habit is Habit.DECODING:
            checker.on_frames = self._decoding(viewer)
        return checker

    def counts(self, viewer: Viewer) -> Counts:
        return self.sample.impaired if viewer.is_impaired else self.sample.healthy

    def join(self, viewer: Viewer, now: float) -> None:
        viewer.joined_at = now
        self.counts(viewer).joined += 1
        if not viewer.is_impaired:
            count(self.sample.joins, clock() - viewer.dialled)

    def lose(self, viewer: Viewer, fault: Exception) -> None:
        counts, has_joined = self.counts(viewer), viewer.joined_at < math.inf
        reason = explain(fault, viewer.target)
        self._record(viewer, "drop" if has_joined else "failure", reason)
        if len(self._reasons) < MOST_REASONS:  # a server may word each one differently
            self._reasons.add(reason)
        reason = reason if reason in self._reasons else "other reasons"
        reasons = counts.drops if has_joined else counts.failures
        reasons[reason] = reasons.get(reason, 0) + 1
        self._on_loss(viewer)

    def faults(self, viewer: Viewer, step: Step) -> None:
        counts = self.counts(viewer)
        for gap in step.gaps:
            counts.gaps += 1
            counts.lost_frames += max(0, gap.found - gap.expected)
            self._record(viewer, "gap", f"frame {gap.found} came in place of {gap.expected}", gap)
        if step.corrupt:
            counts.corrupt += step.corrupt
            self._record(viewer, "corrupt", "a checksum failed")

    def tally(self, viewer: Viewer, step: Step) -> None:
        """For viewers whose delay is their own doing, and so stays out of the percentiles."""
        counts = self.counts(viewer)
        counts.bytes += len(step.data)
        counts.frames += step.frames

    def tally_timed(self, steps: dict[Step, int]) -> None:
        """Steps that ordinary viewers have just taken, with how many took each."""
        counts, delays, read_at = self.sample.healthy, self.sample.delays, clock()
        for step, times in steps.items():
            counts.bytes += len(step.data) * times
            counts.frames += step.frames * times
            self.frames += step.frames * times
            for planned in step.planned:
                at = int((read_at - planned) * BINS_PER_MS)
                delays[at] = delays.get(at, 0) + times

    def served_until(self, viewer: Viewer) -> float:
        """On each track it has every frame that was planned before this, or has met a gap."""
        newest = viewer.newest()
        return max(viewer.dialled, min(newest[kind] for kind in self.job.tracks))

    def count_overdue(self, viewers: Iterable[Viewer], now: float) -> None:
        """A frame that has not come by the end is at least as late as it is by then."""
        ages = Counter[int]()
        for viewer in viewers:
            if viewer.habit is Habit.NORMAL and viewer.joined_at < now:
                if self.job.is_ours:
                    age = now - self.served_until(viewer)
                else:
                    age = now - viewer.media - viewer.least_lag
                if age > viewer.buffer:
                    ages[int(age)] += 1
        self.sample.healthy.starved = ages.total()
        overdue, frame_step = 0, max(1, round(self.job.frame_step))
        for age in range(max(ages, default=0), 0, -1):
            overdue += ages[age]
            if age % frame_step == 0:
                count(self.sample.delays, age, overdue)

    def _decoding(self, viewer: Viewer) -> Callable[[list[Frame]], None]:
        from loadgen.decoder import Decoder  # only this process pays for av

        decoder, protocol = Decoder(), viewer.target.protocol

        def decode(frames: list[Frame]) -> None:
            pictures, errors = decoder.decode(frames)
            decoded = self.sample.healthy.decoded
            decoded[protocol] = decoded.get(protocol, 0) + pictures
            self.sample.healthy.decode_errors += len(errors)
            for error in errors:
                self._record(viewer, "undecodable", error)

        return decode

    def _record(self, viewer: Viewer, what: Mishap, text: str, gap: Gap | None = None) -> None:
        if self.job.is_audited:
            target = viewer.target
            stream = target.stream_name(viewer.seat.stream, self.job.streams)
            who = stream, target.protocol, viewer.habit, viewer.dialled, viewer.calls()
            self.sample.incidents.append(Incident(what, text, clock(), *who, gap))
