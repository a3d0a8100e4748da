"""What viewers over HTTP cost the server."""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from fanout.errors import UserError
from loadgen.bench import figures
from loadgen.bench.servers import HLS_SERVERS
from loadgen.bench.trial import KBIT, Load, Result, measure, set_core_aside
from loadgen.launch import FANOUT
from loadgen.plan import make_clip

ROUNDS = 3
FORMATS = ("flv", "mp4", "ts")
FORMAT_LOAD = Load(1000, 1, KBIT, 10)
HLS_LOAD = Load(2000, 1, KBIT, 12, "hls")
Round = tuple[Result, Result]
"""The base, and the one that is compared with it."""


def compare_formats(scale: float) -> str:
    """Each runs at the same time as RTMP, so that swings in the machine's speed fall on both."""
    core, clip = set_core_aside(), make_clip(KBIT)

    def measure_format(name: str) -> Result:
        return measure(name, FANOUT, FORMAT_LOAD._replace(protocol=name), clip, core)

    rounds: dict[str, list[Round]] = {name: [] for name in FORMATS}
    with ThreadPoolExecutor(1) as beside:
        for name in FORMATS * _count(scale):
            print(name, file=sys.stderr)
            base, result = beside.submit(measure_format, "rtmp"), measure_format(name)
            rounds[name].append((base.result(), result))
    return _table("format", "rtmp", [_row(each) for each in rounds.values()])


def compare_hls(scale: float) -> str:
    if not HLS_SERVERS["mediamtx"].is_installed:
        raise UserError("not installed: mediamtx")
    core, clip = set_core_aside(), make_clip(KBIT)

    def measure_server(name: str) -> Result:
        print(name, file=sys.stderr)
        return measure(name, HLS_SERVERS[name], HLS_LOAD, clip, core)

    rounds = [(measure_server("mediamtx"), measure_server("fanout")) for _ in range(_count(scale))]
    return _table("server", "mediamtx", [_row([(base, base) for base, _ in rounds]), _row(rounds)])


def _count(scale: float) -> int:
    return max(1, round(ROUNDS * scale))


def _table(subject: str, base: str, rows: list[tuple[str, ...]]) -> str:
    return figures.markdown((subject, "cores", f"to {base}", "range", *figures.COLUMNS[2:]), rows)


def _row(rounds: list[Round]) -> tuple[str, ...]:
    """The round with the median ratio, and the flaws of all."""
    results = [result for both in rounds for result in both]
    if failed := next((result for result in results if not result.cores), None):
        raise UserError(f"{failed.server}: {failed.flaw}")
    ratios = [(result.cores or 0) / (base.cores or 1) for base, result in rounds]
    _, middle = rounds[ratios.index(ratio := statistics.median_high(ratios))]
    flaws = dict.fromkeys(f"{each.server}: {each.flaw}" for each in results if each.flaw)
    name, cores, *others = figures.row(middle._replace(flaw=", ".join(flaws)))
    return name, cores, f"{ratio:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}", *others
