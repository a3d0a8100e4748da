"""The benchmark's tables and chart."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fanout.errors import UserError
from fanout.text import printable
from loadgen import svg
from loadgen.bench.trial import LOADS, METER_BOUND, Result

COLUMNS = ("server", "cores", "delay p50", "delay p99", "join p50", "MB", "meter p99", "flaws")
WIDTH, ROW, BAR, CPU_AT, DELAY_AT = 860, 20, 250, 100, 480


def machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {found[1] if found else platform.machine()} with {os.cpu_count()} cores, "
        f"Linux {platform.release().partition('-')[0]} and Python {platform.python_version()}."
    )


def rewrite(page: Path, target: str, text: str) -> None:
    """Replace what stands between the marks of this make target, and nothing else."""
    begin, end = (f"<!-- make {target}: {word} -->\n" for word in ("begin", "end"))
    before, _, rest = page.read_text().partition(begin)
    if end not in rest:
        raise UserError(f"{page} has no marks for `make {target}`")
    page.write_text(f"{before}{begin}{machine()}\n\n{text}{end}{rest.partition(end)[2]}")


def markdown(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["--:" if at and name != "flaws" else "---" for at, name in enumerate(columns)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (columns, rule, *rows))


def outcome(target: str, is_met: bool) -> str:
    return f"\nTarget: {target}. **{'Met' if is_met else 'Not met'}.**\n"


def milliseconds(time: float | None) -> str:
    return "-" if time is None else f"{time:,.1f}"


def table(load: str, results: list[Result]) -> str:
    text = f"### {load}: {LOADS[load]}\n\n{markdown(COLUMNS, map(row, results))}"
    if sound := [result for result in results if not result.flaw]:
        cheapest = min(sound, key=lambda result: result.cores or 0)
        # The meter can only have added to a delay, so one that is still the least has won.
        quickest = min((each for each in results if each.flaw in ("", METER_BOUND)), key=_p99)
        text += f"\nLeast CPU: **{cheapest.server}**. Least delay: **{quickest.server}**.\n"
    return text


def chart(results: dict[str, list[Result]]) -> str:
    shapes, y = [], 24
    for load, rows in results.items():
        shapes.append(svg.label(8, y, f"{load}: {LOADS[load]}", bold=True))
        y += ROW
        shapes += [svg.label(CPU_AT, y, "CPU, cores"), svg.label(DELAY_AT, y, "delay p99, ms")]
        most_cores = max(row.cores or 1e-9 for row in rows)
        most_delay = max(_p99(row) or 1e-9 for row in rows)
        for row in rows:
            y += ROW
            colour = svg.BLUE if row.server.startswith("fanout") else svg.GREY
            shapes.append(svg.label(CPU_AT - 8, y, row.server, "end"))
            if row.cores is None:
                shapes.append(svg.label(CPU_AT, y, "failed", colour=svg.RED))
                continue
            note = " (see flaws)" if row.flaw else ""
            for x, part, text in (
                (CPU_AT, row.cores / most_cores, f"{row.cores:.3f}{note}"),
                (DELAY_AT, _p99(row) / most_delay, f"{_p99(row):,.1f}{note}"),
            ):
                shapes.append(svg.box(x, y - 11, max(1, BAR * part), 14, colour))
                ink = svg.RED if note else svg.INK
                shapes.append(svg.label(x + BAR * part + 6, y, text, colour=ink))
        y += 2 * ROW
    return svg.picture(WIDTH, y - ROW, "CPU and delay of each server under each load", shapes)


def _p99(result: Result) -> float:
    return (result.report and result.report.delay_p99_ms) or 0


def row(result: Result) -> tuple[str, ...]:
    flaw = re.sub(r"[|<>`\[\]]", " ", printable(result.flaw))
    if (report := result.report) is None:
        return result.server, *["-"] * (len(COLUMNS) - 2), flaw
    times = (report.delay_p50_ms, report.delay_p99_ms, report.join_p50_ms)
    own = max(report.generator.read_wait_p99_ms or 0, report.generator.send_wait_p99_ms or 0)
    cells = map(milliseconds, times)
    return result.server, f"{result.cores:.3f}", *cells, str(result.memory_mb), f"{own:.1f}", flaw
