"""A whole audience leaves at once, and comes straight back."""

import time
from collections import Counter

from msgspec.structs import replace

from fanout.errors import UserError
from loadgen.bench import figures
from loadgen.bench.trial import KBIT, Load, set_core_aside
from loadgen.launch import FANOUT, running
from loadgen.plan import Share, make_clip
from loadgen.run import SETTLE, Run

VIEWERS = 10_000
DIALLING = 4
"""With the time that leaving takes, all have dialled within 5 s."""
WITHIN, BACK_WITHIN, PATIENCE, STAY = 5, 10, 60, 5
SKIMMING = Share(95, is_percent=True)
"""One core cannot check every frame for all while so many join."""
STEP = 0.1


def measure(scale: float) -> str:
    load, core = Load(round(VIEWERS * scale), 1, KBIT), set_core_aside()
    with running(FANOUT, {core}) as server:
        plan = replace(load.plan(server, make_clip(KBIT)), skim=SKIMMING)
        plan = replace(plan, is_audited=True, timeout=BACK_WITHIN)
        plan.check()
        with Run(plan) as source:
            source.publish()
            with Run(plan) as before:
                _fill(before, time.monotonic())
                before.tick_for(SETTLE)
                left_at = time.monotonic()
            with Run(replace(plan, ramp=load.viewers / DIALLING)) as after:
                dialled, back = _fill(after, left_at)
                after.tick_for(STAY)
                after.collect(is_last=True)
    counts, joins = after.totals.everyone, after.totals.joins
    flaws = Counter(gaps=counts.gaps, corrupt=counts.corrupt, starved=counts.starved)
    flaws += Counter(counts.failures) + Counter(counts.drops)
    row = {
        "viewers": f"{load.viewers:,}",
        "all dialled after": f"{dialled:.1f} s",
        "all back after": f"{back:.1f} s",
        "join p50": figures.milliseconds(joins.percentile(50)),
        "join p99": figures.milliseconds(joins.percentile(99)),
        "rebuffers": str(counts.rebuffers),
        "flaws": ", ".join(f"{name} {count}" for name, count in flaws.items()),
    }
    target = f"all dial within {WITHIN} s and are back within {BACK_WITHIN} s"
    is_met = dialled <= WITHIN and back <= BACK_WITHIN and not counts.dropped
    return figures.markdown(list(row), [list(row.values())]) + figures.outcome(target, is_met)


def _fill(run: Run, began: float) -> tuple[float, float]:
    """The seconds until the last viewer had dialled, and until all were watching."""
    run.invite()
    dialled = 0.0
    while run.totals.watching < run.plan.viewers:
        run.tick_for(STEP)
        waited = time.monotonic() - began
        if not dialled and not any(sample.undialled for sample in run.samples):
            dialled = waited
        if run.error or waited > PATIENCE:
            raise UserError(run.error or f"only {run.totals.watching} viewers got in")
    return dialled, waited
