"""One server under one load."""

import os
from typing import NamedTuple

from fanout.errors import UserError
from fanout.rtmp.chunk_writer import CHUNK_SIZE
from loadgen import usage
from loadgen.launch import Running, Server, running
from loadgen.messages import Clip
from loadgen.plan import Plan
from loadgen.report import Report, report_of
from loadgen.run import Phase, Run
from loadgen.target import Target
from loadgen.thresholds import FLAWLESS, broken

METER_BOUND = "meter-bound"
KBIT = 500


class Load(NamedTuple):
    viewers: int
    streams: int
    kbit: int
    seconds: float = 6
    """A whole number of key frame intervals, so that every server carries the same bytes."""
    protocol: str = "rtmp"
    chunk_size: int = CHUNK_SIZE
    is_skewed: bool = False
    inlet: Target | None = None
    """Where it is published, if not to the server itself."""

    def plan(self, server: Running, clip: Clip) -> Plan:
        return Plan(
            server.target("bench", self.protocol),
            self.viewers,
            self.seconds,
            self.streams,
            clip=clip,
            publish_to=self.inlet or server.target("bench"),
            chunk_size=self.chunk_size,
            is_skewed=self.is_skewed,
        )

    def __str__(self) -> str:
        streams = f"{self.streams} streams" if self.streams > 1 else "one stream"
        return f"{self.viewers:,} viewers of {streams} at {self.kbit:,} kbit/s"


LOADS = {
    "broadcast": Load(2000, 1, 500),
    "hd": Load(1000, 1, 4000),
    "pairs": Load(500, 500, 500),
    "few": Load(10, 1, 500, 4),
}


class Result(NamedTuple):
    server: str
    flaw: str
    """Why the figures cannot be compared, if so."""
    cores: float | None = None
    memory_mb: int | None = None
    report: Report | None = None


def set_core_aside() -> int:
    """Returns a core for the server, and keeps this process and its children off it."""
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise UserError("it needs two cores, one for the server and one for the meter")
    os.sched_setaffinity(0, others)
    return first


def flaws_of(report: Report) -> str:
    flaws = [text.partition(",")[0].replace(" is ", " ") for text in broken(report, FLAWLESS)]
    return ", ".join(flaws if report.valid else [METER_BOUND, *flaws])


def measure(name: str, server: Server, load: Load, clip: Clip, core: int) -> Result:
    used: list[float] = []

    def sample(run: Run) -> None:
        if run.phase is Phase.MEASURING:
            used.append(usage.cpu_seconds(usage.family(pid)))
            if run.totals.window.seconds >= load.seconds:  # while the viewers are still there
                memory.append(usage.memory_mb(usage.family(pid)))
            seconds.append(run.totals.window.seconds)

    memory: list[int] = []
    seconds: list[float] = []
    try:
        with running(server, {core}) as started:
            pid = started.pid
            run = Run(load.plan(started, clip), sample)
            run.execute()
    except UserError as error:
        return Result(name, str(error))
    if run.error:
        return Result(name, run.error)
    report = report_of(run)
    cores = (used[-1] - used[0]) / seconds[-1]
    return Result(name, flaws_of(report), cores, max(memory, default=None), report)
