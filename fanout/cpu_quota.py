"""How many cores this process can use, given its CPU affinity and its cgroup's quota."""

import contextlib
import math
import os
from pathlib import Path, PurePosixPath

CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_usable_core_count() -> int:
    return min([len(os.sched_getaffinity(0)), *_read_core_quotas()])


def _read_core_quotas() -> list[int]:
    """The `cpu.max` of this process's cgroup (version 2) and of each ancestor, rounded up."""
    quotas = []
    with contextlib.suppress(OSError):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        cgroup = PurePosixPath(next((line[4:] for line in lines if line.startswith("0::/")), ""))
        for directory in (cgroup, *cgroup.parents):
            with contextlib.suppress(OSError):  # the controller is not enabled there
                quota, period = (CGROUP_ROOT / directory / "cpu.max").read_text().split()
                if quota != "max":
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas
