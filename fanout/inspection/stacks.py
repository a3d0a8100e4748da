"""Stacks as the console shows them."""

import sysconfig
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import actors
from actors.profiler import Profiler, Stack
from fanout.control.reports import Line, StackCount

RUNTIME = str(Path(actors.__file__).parent)
LIBRARIES = (RUNTIME, sysconfig.get_path("stdlib"), "src/gevent", "<frozen")


def lines_of(stack: Stack) -> list[Line]:
    return [Line(*line) for line in stack]


def counts_of(profiler: Profiler) -> list[StackCount]:
    counts = [
        StackCount(lines_of(stack), samples, stacks is profiler.waiting)
        for stacks in (profiler.running, profiler.waiting)
        for stack, samples in stacks.items()
    ]
    return sorted(counts, key=lambda count: -count.samples)


def telling_line(stack: Sequence[Line]) -> Line:
    """The innermost line that is not a library's: that is the one to change."""
    return next((line for line in reversed(stack) if not _is_library(line.file)), stack[-1])


def hottest_line(counts: Iterable[StackCount]) -> Line | None:
    lines: Counter[Line] = Counter()
    for count in counts:
        lines[telling_line(count.stack)] += count.samples
    return lines.most_common(1)[0][0] if lines else None


def _is_library(file: str) -> bool:
    is_ours = file.startswith(str(Path(__file__).parents[1]))
    return not is_ours and (file.startswith(LIBRARIES) or "-packages/" in file)
