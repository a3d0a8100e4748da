"""Twenty upgrades in a row, under an audience in three formats, a recording and FFmpeg."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

import av
from msgspec.structs import replace

from fanout.control.client import Control
from fanout.control.reports import Upgraded
from fanout.control.requests import LONGEST_UPGRADE, Upgrade
from fanout.errors import UserError
from loadgen import sockets, usage
from loadgen.bench import figures
from loadgen.bench.trial import KBIT, Load
from loadgen.launch import FANOUT, Running, running
from loadgen.marks import read_mark
from loadgen.plan import make_clip
from loadgen.run import LEAD_IN, Run

UPGRADES, CONTINUOUS, HLS = 20, 1400, 600
BETWEEN, LONGEST_PAUSE = 2.0, 500
SERVER = FANOUT.with_flags("--workers", "2", "--record", "$folder/recordings")


def measure(scale: float) -> str:
    if shutil.which("ffmpeg") is None:
        raise UserError("not installed: ffmpeg")
    clip, results = make_clip(KBIT), []
    with running(FANOUT.with_flags("--workers", "1")) as inlet, running(SERVER) as server:
        plan = Load(CONTINUOUS, 1, KBIT).plan(server, clip)
        plan = replace(plan, publish_to=inlet.target("bench"))
        source, hls = (
            Run(plan),
            Run(replace(plan, target=server.target("bench", "hls"), viewers=HLS)),
        )
        continuous = Run(replace(plan, other_targets=(server.target("bench", "flv"),)))
        with source, continuous, hls:
            source.publish()
            with _ffmpeg(inlet, server):
                source.tick_for(LEAD_IN)
                for audience in (continuous, hls):
                    audience.invite()
                    audience.await_viewers()
                continuous.tick_for(2 * BETWEEN)
                before, usual = _census(server), continuous.measure(BETWEEN).delays.percentile(100)
                window = continuous.measure(0)
                for _ in range(max(1, round(UPGRADES * scale))):
                    with Control(str(server.folder / "control")) as control:
                        results.append(control.ask(Upgrade(), Upgraded, LONGEST_UPGRADE))
                    continuous.tick_for(BETWEEN)
                after = _census(server)
                for audience in (continuous, hls):
                    audience.collect(is_last=True)
        recorded, breaks = _check_recording(server.folder / "recordings")
    counts, worst = continuous.totals.everyone, window.delays.percentile(100) or 0
    counts.add(hls.totals.everyone)
    stills = [1000 * result.seconds for result in results]
    rows = {
        "upgrades": f"{len(results)}",
        "viewers at the end": f"{continuous.totals.watching:,} of {CONTINUOUS + HLS:,}",
        "disconnects": f"{counts.dropped + counts.failed}",
        "lost, repeated or corrupt frames": f"{counts.gaps + counts.corrupt}",
        "rebuffers": f"{counts.rebuffers}",
        "standstill, median and worst": f"{median(stills):.0f} and {max(stills):.0f} ms",
        "worst delay of any frame, before and during": f"{usual:.0f} and {worst:.0f} ms",
        "recorded frames, and breaks in them": f"{recorded:,} and {breaks}",
        "processes, before and after": f"{before[0]} and {after[0]}",
        "descriptors, before and after": f"{before[1]:,} and {after[1]:,}",
    }
    faults = counts.dropped + counts.failed + counts.gaps + counts.corrupt + breaks
    is_met = (
        not faults and worst <= LONGEST_PAUSE and after[0] == before[0] and after[1] <= before[1]
    )
    target = f"no disconnect, lost frame or leak, and no pause over {LONGEST_PAUSE} ms"
    return figures.markdown(("what", "measured"), rows.items()) + figures.outcome(target, is_met)


@contextlib.contextmanager
def _ffmpeg(inlet: Running, server: Running) -> Iterator[None]:
    """It copies loadgen's marked frames, and ends if it is ever disconnected."""
    source, target = (f"rtmp://127.0.0.1:{one.port}/live/bench" for one in (inlet, server))
    command = ["ffmpeg", "-v", "error", "-nostdin", "-analyzeduration", "100000", "-i", source]
    with subprocess.Popen(
        [*command, "-c", "copy", "-tcp_nodelay", "1", "-f", "flv", target]
    ) as ffmpeg:
        try:
            yield
            if ffmpeg.poll() is not None:
                raise UserError("FFmpeg was disconnected")
        finally:
            ffmpeg.kill()


def _census(server: Running) -> tuple[int, int]:
    pids = usage.family(server.pid)
    return len(pids), sum(len(sockets.descriptors(pid)) for pid in pids)


def _check_recording(folder: Path) -> tuple[int, int]:
    numbers: dict[str, list[int]] = {"video": [], "audio": []}
    for path in sorted(folder.rglob("*.mp4")):
        with av.open(path) as file:
            for packet in file.demux():
                if packet.stream and (mark := read_mark(bytes(packet))):
                    numbers[packet.stream.type].append(mark[0])
    steps = [later - one for track in numbers.values() for one, later in pairwise(track)]
    return len(steps) + 2, sum(step != 1 for step in steps) if steps else 1
