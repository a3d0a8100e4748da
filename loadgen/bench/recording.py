"""Hundreds of recorded streams, watched over HLS."""

import shutil
import sys
import tempfile
from typing import NamedTuple

from msgspec.structs import replace

from fanout.errors import UserError
from loadgen import usage
from loadgen.bench import figures
from loadgen.bench.trial import KBIT, Load, flaws_of
from loadgen.launch import FANOUT, running
from loadgen.plan import Share, make_clip
from loadgen.report import report_of
from loadgen.run import SETTLE, Run

STREAMS, VIEWERS, SECONDS = 300, 3000, 600
ROWS = 10
RAMP, NAP = 100, 0.03
"""Delay is not measured, so the generator may rest, and send a few frames at a time."""
SKIMMING = Share(90, is_percent=True)
"""The meter cannot check every frame for all on the cores that it shares with the server."""
LEAD = 8
"""Until there are three segments, from which a player can start with its usual buffer."""
LEVEL = 0.1
SERVER = FANOUT.with_flags("--record", "$folder/recordings")


class Reading(NamedTuple):
    seconds: float
    watching: int
    rebuffers: int
    cores: float
    memory_mb: float
    recorded_mb: float


def measure(scale: float) -> str:
    """`scale` shortens it, and keeps the load."""
    load = Load(VIEWERS, STREAMS, KBIT, SECONDS * scale, "hls")
    needed = STREAMS * KBIT * 125 * (load.seconds + 60)
    if shutil.disk_usage(tempfile.gettempdir()).free < 1.5 * needed:
        raise UserError(f"{tempfile.gettempdir()} lacks room for {needed / 1e9:.0f} GB: set TMPDIR")
    readings: list[Reading] = []
    threads: list[int] = []
    with running(SERVER) as server:

        def count_threads(_: Run) -> None:
            threads.append(usage.threads(usage.family(server.pid)))

        plan = replace(load.plan(server, make_clip(KBIT)), ramp=RAMP, nap=NAP, skim=SKIMMING)
        with Run(plan, count_threads) as run:
            run.publish()
            run.tick_for(LEAD)
            run.invite()
            run.await_viewers()
            run.tick_for(SETTLE)
            threads.clear()
            window, pids = run.measure(0), usage.family(server.pid)
            for row in range(1, ROWS + 1):
                used, began = usage.cpu_seconds(pids), window.seconds
                run.tick_for(max(1, load.seconds * row / ROWS - began))
                if run.error:
                    raise UserError(run.error)
                pids, totals = usage.family(server.pid), run.totals
                cores = (usage.cpu_seconds(pids) - used) / (window.seconds - began)
                files = (
                    path for path in (server.folder / "recordings").rglob("*") if path.is_file()
                )
                recorded = sum(path.stat().st_size for path in files) / (1 << 20)
                figures_now = totals.watching, totals.healthy.rebuffers, cores
                readings.append(
                    Reading(window.seconds, *figures_now, usage.resident_mb(pids), recorded)
                )
                print(" ".join(_cells(readings[-1])), file=sys.stderr)
            run.collect(is_last=True)
    return _describe(load, readings, threads, flaws_of(report_of(run)))


def _cells(reading: Reading) -> list[str]:
    return [
        f"{value:,.2f}" if name == "cores" else f"{value:,.0f}"
        for name, value in reading._asdict().items()
    ]


def _describe(load: Load, readings: list[Reading], threads: list[int], flaws: str) -> str:
    columns = "seconds", "watching", "rebuffers", "cores", "memory, MB", "recorded, MB"
    first, last = readings[0], readings[-1]
    growth = last.memory_mb / first.memory_mb - 1
    finding = (
        f"\n{load}: {last.rebuffers:,} rebuffers, memory {growth:+.1%} from the first row to the "
        f"last, and {min(threads)} to {max(threads)} threads.{flaws and f' Flaws: {flaws}.'}\n"
    )
    is_met = not flaws and growth <= LEVEL and len(set(threads)) == 1 and last.recorded_mb > 0
    target = f"no rebuffering, memory level within {LEVEL:.0%}, and a constant thread count"
    table = figures.markdown(columns, [_cells(reading) for reading in readings])
    return table + finding + figures.outcome(target, is_met)
