"""A report in words, for the terminal and the page alike."""

from typing import NamedTuple

from fanout.text import counted
from loadgen.report import Report


class Line(NamedTuple):
    label: str
    text: str
    is_bad: bool = False


def ms(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f} ms" if value < 100 else f"{value:,.0f} ms"


def title(report: Report) -> str:
    streams = f" on {report.streams:,} streams" if report.streams > 1 else ""
    return f"{report.url}, {counted(report.viewers, 'viewer')}{streams}"


def figures(r: Report) -> list[Line]:
    ramp = f", after a ramp of {r.ramp_seconds:g} s" if r.ramp_seconds else ""
    lines = [Line("Joined", f"{r.joined:,}{ramp}" + (f"; {r.left:,} left" if r.left else ""))]
    lines += _losses("Failed", r.failure_reasons) + _losses("Dropped", r.drop_reasons)
    delays = f"p50 {ms(r.delay_p50_ms)}, p90 {ms(r.delay_p90_ms)}, p99 {ms(r.delay_p99_ms)}"
    starved = f"; {counted(r.starved, 'viewer')} starved at the end" if r.starved else ""
    lines += [
        Line("First key frame", f"p50 {ms(r.join_p50_ms)}, p99 {ms(r.join_p99_ms)}"),
        Line(
            "Delay" if r.delay_source == "marks" else "Lag on media clock",
            f"{delays}, max {ms(r.delay_max_ms)}",
        ),
        _fault("Gaps", r.gaps, f", with {r.lost_frames:,} frames lost" if r.lost_frames else ""),
        _fault("Corrupt frames", r.corrupt, ""),
        _fault("Rebuffers", r.rebuffers, f", {r.rebuffer_seconds:,} s in all{starved}"),
    ]
    if r.decoded is not None:
        text = f"{r.decoded:,} pictures, {r.decode_errors:,} errors"
        lines.append(Line("Decoded", text, bool(r.decode_errors or not r.decoded)))
    if other := r.impaired:
        text = f"{other.joined:,} joined, {other.dropped:,} dropped, {other.gaps:,} gaps"
        lines.append(Line("Slow and frozen", f"{text}, {other.rebuffers:,} rebuffers"))
    own = r.generator
    throughput = f"{r.mbit_s:,.1f} Mbit/s, {r.frames_s:,} frames/s, over {r.seconds:g} s"
    use = f"{own.cores:.2f} cores, {own.memory_mb} MB, " if own.memory_mb else ""
    return [
        *lines,
        Line("Throughput", throughput),
        Line("Generator", f"{use}own delay p99 {ms(own.read_wait_p99_ms)}", not r.valid),
    ]


def verdict(report: Report) -> list[Line]:
    lines = []
    if capacity := report.capacity:
        for trial in capacity.trials:
            text = f"p99 {ms(trial.delay_p99_ms)}, {trial.outcome}"
            lines.append(Line(counted(trial.viewers, "viewer"), text, not trial.passed))
        text = counted(capacity.viewers, "viewer")
        if capacity.is_lower_bound:
            text = f"at least {text}; the server's own limit was not reached"
        lines.append(Line("Capacity", text, not capacity.viewers))
    problems = [Line("INVALID", reason, True) for reason in report.invalid_reasons]
    problems += [
        Line("FAILED", text, True) for text in (report.error, *report.broken_thresholds) if text
    ]
    if report.interrupted:
        problems.append(Line("Interrupted", "the figures cover the run so far"))
    return lines + (problems or [Line("Valid", "the generator kept up, and no threshold broke")])


def _fault(label: str, number: int, detail: str) -> Line:
    return Line(label, f"{number:,}{detail}" if number else "0", bool(number))


def _losses(label: str, reasons: dict[str, int]) -> list[Line]:
    ranked = sorted(reasons.items(), key=lambda item: -item[1])
    lines = [Line(label, f"{number:,}: {reason}", True) for reason, number in ranked]
    return lines or [Line(label, "0")]
