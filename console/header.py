"""The totals, each worker's vital signs, and the diagnosis."""

import textwrap
from collections.abc import Callable, Sequence

from rich.text import Text

from console.columns import plain
from console.figures import bitrate, clock, duration, size, sparkline
from fanout.control.reports import Moment, Process
from fanout.text import counted, printable

LAG_SCALE = 0.1
WIDEST_SPARK = 40
MILD = ("slow-viewers", "late-publisher", "draining")


def totals(now: Moment, past: Sequence[Moment], width: int) -> Text:
    """`past` leads up to now. Without it there are no sparklines."""
    spark = min(WIDEST_SPARK, max(4, (width - 68) // 2))
    return Text.assemble(
        ("Fanout  ", "bold"),
        counted(now.viewers, "viewer"),
        _spark([moment.viewers for moment in past], spark),
        f"  {counted(now.streams, 'stream')}  {bitrate(now.throughput)}",
        _spark([moment.throughput for moment in past], spark),
    )


def workers(now: Moment, past: Sequence[Moment], width: int, most: int) -> list[Text]:
    """If there are more than fit, the busiest."""
    every = [process for process in now.processes if process.worker is not None]
    by_load = sorted(every, key=lambda process: (process.stuck is None, -process.cpu))
    shown = by_load if len(every) <= most else by_load[: most - 1]
    lines = [_worker(process, past, width) for process in every if process in shown]
    if hidden := by_load[len(shown) :]:
        lines.append(Text(f"and {len(hidden)} more, at up to {hidden[0].cpu:.0f}% CPU", "dim"))
    return lines


def handlers(now: Moment, width: int) -> list[Text]:
    if not now.handlers:
        return []
    running = now.handlers[-1]
    records = [
        f"v{version.number}: {counted(sum(version.errors.values()), 'error')} "
        f"in {counted(sum(version.calls.values()), 'call')}"
        for version in reversed(now.handlers)
    ]
    line = Text(f"handlers  {', before it '.join(records)}", "red" if running.errors else "")
    note = running.note and f"At {clock(running.since)}, {printable(running.note)}."
    return [line, *(Text(part, "yellow") for part in textwrap.wrap(note, width))]


def diagnosis(now: Moment, width: int) -> list[Text]:
    lines = []
    for found in now.diagnoses:
        style = "yellow" if found.trouble in MILD else "bold red"
        text = f"! {printable(found.text)}"
        lines += [plain(line, style) for line in textwrap.wrap(text, width, subsequent_indent="  ")]
    return lines or [Text("No trouble found.", "green")]


def _worker(process: Process, past: Sequence[Moment], width: int) -> Text:
    spark = min(WIDEST_SPARK, max(3, (width - 62) // 3))
    own = [p for moment in past[-spark:] for p in moment.processes if p.worker == process.worker]

    def trend(figure: Callable[[Process], float], full_scale: float = 0) -> tuple[str, str]:
        return _spark([figure(earlier) for earlier in own], spark, full_scale)

    return Text.assemble(
        f"worker {process.worker:<2} CPU {process.cpu:3.0f}%",
        trend(lambda earlier: earlier.cpu, 100),
        f"  mem {size(process.memory):>6}",
        trend(lambda earlier: earlier.memory, 1.75 * process.memory),
        f"  lag {duration(process.lag):>6}",
        trend(lambda earlier: earlier.lag, LAG_SCALE),
        ("  STUCK", "bold red") if process.stuck else f" {counted(process.viewers, 'viewer'):>14}",
    )


def _spark(values: Sequence[float], width: int, full_scale: float = 0) -> tuple[str, str]:
    return (f" {sparkline(values, width, full_scale)}" if values else ""), "cyan"
