"""Adds up the children's samples."""

from hdrh.histogram import HdrHistogram  # type: ignore[import-untyped]
from msgspec import Struct

from loadgen.messages import BINS_PER_MS, Bins, Counts, Sample

LONGEST = 3_600_000 * BINS_PER_MS


class Times:
    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, LONGEST, 3)

    def add(self, bins: Bins) -> None:
        for at, times in bins.items():
            self._histogram.record_value(min(max(at, 0), LONGEST), times)

    def percentile(self, percent: float) -> float | None:
        """In ms, rounded up to the end of its bin."""
        if not self._histogram.get_total_count():
            return None
        return int(self._histogram.get_value_at_percentile(percent) + 1) / BINS_PER_MS


class Window:
    """What is measured over a stretch of the run."""

    def __init__(self, began: float) -> None:
        self.began = self.ended = began
        self.delays, self.read_waits, self.send_waits = Times(), Times(), Times()
        self.bytes = self.frames = 0

    def add(self, sample: Sample, now: float) -> None:
        self.ended = now
        self.delays.add(sample.delays)
        self.read_waits.add(sample.read_waits)
        self.send_waits.add(sample.send_waits)
        self.bytes += sample.healthy.bytes + sample.impaired.bytes
        self.frames += sample.healthy.frames + sample.impaired.frames

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    def rate(self, amount: float) -> float:
        return amount / self.seconds if self.seconds else 0

    @property
    def mbit_s(self) -> float:
        return round(self.rate(self.bytes * 8e-6), 2)


class Point(Struct):
    """One tick of the run."""

    seconds: float
    watching: int
    mbit_s: float
    delay_p50_ms: float | None
    delay_p99_ms: float | None
    own_delay_p99_ms: float | None
    lost_viewers: int
    bad_frames: int
    rebuffers: int


class Totals:
    def __init__(self, began: float) -> None:
        self.began = began
        self.healthy, self.impaired, self.everyone = Counts(), Counts(), Counts()
        self.joins = Times()
        self.window = Window(began)
        self.timeline: list[Point] = []

    @property
    def watching(self) -> int:
        return self.everyone.joined - self.everyone.left - self.everyone.dropped

    def add(self, samples: list[Sample], now: float) -> None:
        tick, news = Window(self.window.ended), Counts()
        for sample in samples:
            self.window.add(sample, now)
            tick.add(sample, now)
            self.joins.add(sample.joins)
            news.add(sample.healthy)
            self.impaired.add(sample.impaired)
            self.everyone.add(sample.impaired)
        self.healthy.add(news)
        self.everyone.add(news)
        self.timeline.append(
            Point(
                round(now - self.began, 2),
                self.watching,
                tick.mbit_s,
                tick.delays.percentile(50),
                tick.delays.percentile(99),
                tick.read_waits.percentile(99),
                news.failed + news.dropped,
                news.gaps + news.corrupt + news.decode_errors,
                news.rebuffers,
            )
        )
