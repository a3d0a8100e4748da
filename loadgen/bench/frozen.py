"""What viewers that stop reading cost the others, and the server's memory."""

from msgspec.structs import replace

from fanout.errors import UserError
from loadgen import sockets, usage
from loadgen.bench import figures
from loadgen.bench.trial import KBIT, Load, flaws_of, set_core_aside
from loadgen.launch import FANOUT, Running, running
from loadgen.plan import Share, make_clip
from loadgen.report import report_of
from loadgen.run import SETTLE, Run
from loadgen.totals import Window

HEALTHY, FROZEN = 2000, 1000
FILLING, FULL, ALONE = 8, 12, 12
"""Seconds. The first two end well before the server's `stuck_timeout` closes anyone."""
MOST_RISE, MOST_MB = 0.2, 300


def measure(scale: float) -> str:
    load, core = Load(round(HEALTHY * scale), 1, KBIT), set_core_aside()
    count = round(FROZEN * scale)
    with running(FANOUT, {core}) as server:
        plan = load.plan(server, make_clip(KBIT))
        with Run(plan) as healthy:

            def phase(seconds: float) -> tuple[Window, float, float]:
                healthy.tick_for(SETTLE)  # reading the memory disturbs both sides
                return healthy.measure(seconds), *_memory(server)

            healthy.publish()
            healthy.invite()
            healthy.await_viewers()
            phases = {"none, before": phase(ALONE)}
            with Run(replace(plan, viewers=count, frozen=Share(count))) as frozen:
                frozen.invite()
                phases[f"{count:,}, buffers filling"] = phase(FILLING)
                phases[f"{count:,}, buffers full"] = phase(FULL)
                frozen.collect()
            phases["none, after"] = phase(ALONE)
            healthy.collect(is_last=True)
    if healthy.error or frozen.totals.watching != count:
        raise UserError(healthy.error or f"only {frozen.totals.watching} frozen viewers stayed")
    rows = [
        (
            name,
            *(figures.milliseconds(time) for time in _times(window)),
            f"{own:.0f}",
            f"{kernel:.0f}",
        )
        for name, (window, own, kernel) in phases.items()
    ]
    columns = (
        "frozen viewers",
        "delay p50",
        "delay p99",
        "meter p99",
        "processes, MB",
        "sockets, MB",
    )
    before, *during, after = [window.delays.percentile(99) or 0 for window, _, _ in phases.values()]
    rise = max(during) / min(before, after) - 1
    totals = [own + kernel for _, own, kernel in phases.values()]
    held, flaws = max(totals[1:3]) - totals[0], flaws_of(report_of(healthy))
    finding = (
        f"\nBeside {load.viewers:,} healthy viewers, the frozen ones change p99 by {rise:+.1%} "
        f"and hold {held:.0f} MB.{flaws and f' Flaws: {flaws}.'}\n"
    )
    target = f"a rise of under {MOST_RISE:.0%}, and under {MOST_MB} MB"
    is_met = rise < MOST_RISE and held < MOST_MB and not flaws
    return figures.markdown(columns, rows) + finding + figures.outcome(target, is_met)


def _memory(server: Running) -> tuple[float, float]:
    return usage.resident_mb(usage.family(server.pid)), sockets.buffers_mb(server.port)


def _times(window: Window) -> list[float | None]:
    delays = window.delays
    return [delays.percentile(50), delays.percentile(99), window.read_waits.percentile(99)]
