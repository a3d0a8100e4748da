"""A run's results, as `--json` prints them, and whether they can be believed."""

from msgspec import Struct, field

from loadgen.connection import SHORTAGES
from loadgen.run import Run
from loadgen.totals import Point

HARMLESS_WAIT = 20
HARMLESS_PART = 0.25
"""The generator's own delay spoils a run once it is over both so many ms and this part of p99."""


class Impaired(Struct):
    joined: int
    dropped: int
    drop_reasons: dict[str, int]
    gaps: int
    corrupt: int
    rebuffers: int


class Generator(Struct):
    cores: float
    memory_mb: int
    read_wait_p99_ms: float | None
    send_wait_p99_ms: float | None


class Trial(Struct):
    viewers: int
    delay_p99_ms: float | None
    passed: bool
    outcome: str


class Capacity(Struct):
    viewers: int
    is_lower_bound: bool
    """The search ended for a reason other than the server."""
    trials: list[Trial]


class Report(Struct, kw_only=True):
    url: str
    viewers: int
    streams: int
    seconds: float
    ramp_seconds: float
    joined: int
    failed: int
    failure_reasons: dict[str, int]
    dropped: int
    drop_reasons: dict[str, int]
    left: int
    join_p50_ms: float | None
    join_p99_ms: float | None
    delay_source: str
    delay_p50_ms: float | None
    delay_p90_ms: float | None
    delay_p99_ms: float | None
    delay_max_ms: float | None
    gaps: int
    lost_frames: int
    corrupt: int
    rebuffers: int
    rebuffer_seconds: float
    starved: int
    decoded: int | None
    decode_errors: int
    mbit_s: float
    frames_s: int
    impaired: Impaired | None
    generator: Generator
    valid: bool
    invalid_reasons: list[str]
    interrupted: bool
    error: str | None
    broken_thresholds: list[str] = field(default_factory=list)
    capacity: Capacity | None = None
    timeline: list[Point]


def report_of(run: Run) -> Report:
    plan, totals = run.plan, run.totals
    window, healthy, other = totals.window, totals.healthy, totals.impaired
    generator = Generator(
        round(run.cores, 2),
        run.memory_mb,
        window.read_waits.percentile(99),
        window.send_waits.percentile(99),
    )
    doubts = _doubts(generator, window.delays.percentile(99) or 0)
    worst = max((point.own_delay_p99_ms or 0 for point in totals.timeline), default=0)
    if not doubts and worst > HARMLESS_PART * plan.buffer * 1000 and healthy.rebuffers:
        doubts.append(f"the generator paused for {worst:.0f} ms, so rebuffers may be its own")
    doubts += [reason for reason in totals.everyone.failures if reason in SHORTAGES.values()]
    impaired = Impaired(
        other.joined, other.dropped, other.drops, other.gaps, other.corrupt, other.rebuffers
    )
    return Report(
        url=str(plan.target),
        viewers=plan.viewers,
        streams=plan.streams,
        seconds=round(window.seconds, 1),
        ramp_seconds=round(run.ramp_seconds, 1),
        joined=totals.everyone.joined,
        failed=totals.everyone.failed,
        failure_reasons=totals.everyone.failures,
        dropped=healthy.dropped,
        drop_reasons=healthy.drops,
        left=totals.everyone.left,
        join_p50_ms=totals.joins.percentile(50),
        join_p99_ms=totals.joins.percentile(99),
        delay_source="marks" if plan.clip else "media clock",
        delay_p50_ms=window.delays.percentile(50),
        delay_p90_ms=window.delays.percentile(90),
        delay_p99_ms=window.delays.percentile(99),
        delay_max_ms=window.delays.percentile(100),
        gaps=healthy.gaps,
        lost_frames=healthy.lost_frames,
        corrupt=healthy.corrupt,
        rebuffers=healthy.rebuffers,
        rebuffer_seconds=round(healthy.rebuffer_ms / 1000, 1),
        starved=healthy.starved,
        decoded=sum(healthy.decoded.values()) if plan.decode.amount else None,
        decode_errors=healthy.decode_errors,
        mbit_s=window.mbit_s,
        frames_s=round(window.rate(window.frames)),
        impaired=impaired if plan.slow.amount or plan.frozen.amount else None,
        generator=generator,
        valid=not doubts and not (run.error and not totals.everyone.joined),
        invalid_reasons=doubts,
        interrupted=run.is_interrupted(),
        error=run.error or None,
        timeline=totals.timeline,
    )


def _doubts(generator: Generator, delay: float) -> list[str]:
    waits = [
        (generator.read_wait_p99_ms, "read", "add --processes, cores or machines"),
        (generator.send_wait_p99_ms, "sent", "free a core, or publish less"),
    ]
    return [
        f"the generator was the bottleneck, and {verb} frames {wait:.0f} ms late (p99): {remedy}"
        for wait, verb, remedy in waits
        if wait is not None and wait > max(HARMLESS_WAIT, HARMLESS_PART * delay)
    ]
