"""What a process and its descendants use."""

import contextlib
import resource
from pathlib import Path


def family(pid: int) -> list[int]:
    children = " ".join(_read(pid, "task/*/children")).split()
    return [pid, *(member for child in children for member in family(int(child)))]


def cpu_seconds(pids: list[int]) -> float:
    stats = (stat for pid in pids for stat in _read(pid, "task/*/schedstat"))
    return sum(int(stat.split()[0]) for stat in stats) / 1e9


def memory_mb(pids: list[int]) -> int:
    """The proportional set size, which counts shared pages once."""
    rollups = (rollup for pid in pids for rollup in _read(pid, "smaps_rollup") if rollup)
    return sum(int(rollup.split("Pss:")[1].split()[0]) for rollup in rollups) >> 10


def resident_mb(pids: list[int]) -> float:
    """Unlike the proportional size, this does not change when other programs start or end."""
    pages = sum(int(statm.split()[1]) for pid in pids for statm in _read(pid, "statm"))
    return pages * resource.getpagesize() / (1 << 20)


def threads(pids: list[int]) -> int:
    return sum(len(_read(pid, "task/*/comm")) for pid in pids)


def _read(pid: int, pattern: str) -> list[str]:
    texts = []
    with contextlib.suppress(OSError):
        for path in Path(f"/proc/{pid}").glob(pattern):
            with contextlib.suppress(OSError):  # threads end at any time
                texts.append(path.read_text())
    return texts
