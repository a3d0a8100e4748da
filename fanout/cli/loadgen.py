import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fanout.cli.options import Command, given
from fanout.config import flag_of
from fanout.errors import UserError

DEFAULT_KBIT = 500
FILE = click.Path(path_type=Path, readable=False)
Whole, Real = click.IntRange, click.FloatRange


def _finite(_context: click.Context, _option: click.Parameter, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise click.BadParameter("it must be a finite number")
    return value


def _option(usage: str, type: Any, default: Any, description: str) -> Callable[[Command], Command]:
    flag, metavar = usage.split()
    return click.option(
        flag,
        type=type,
        default=default,
        metavar=metavar,
        help=description,
        show_default=True,
        callback=_finite,
    )


@click.command(
    epilog="URL is such as rtmp://127.0.0.1:1935/live/show, or http://127.0.0.1:8080/live/show "
    "followed by .flv, .ts, .mp4 or .m3u8."
)
@click.argument("url")
@_option("--viewers N", Whole(1), 100, "How many watch at once.")
@_option("--duration SECONDS", Real(0.5), 10, "How long to measure once all have joined.")
@_option("--ramp N", Real(0.1), 1000, "Joins a second.")
@_option("--churn N", Real(0, 100_000), 0, "Viewers replaced each second.")
@_option("--processes N", Whole(1, 256), 1, "Processes for viewers.")
@_option("--streams N", Whole(1), 1, "Spread over N streams: NAME0, NAME1 and so on.")
@_option("--slow N|N%", str, "0", "Viewers that read at half speed.")
@_option("--frozen N|N%", str, "0", "Viewers that stop reading.")
@_option("--decode N|N%", str, "0", "Viewers that decode what they get.")
@_option("--buffer SECONDS", Real(0.1), 1, "The simulated player's buffer.")
@_option("--timeout SECONDS", Real(0.1), 5, "How long a client waits to be served.")
@click.option("--publish", is_flag=True, help="Feed the stream, for exact loss and delay.")
@_option("--publish-to URL", str, None, "The same, at this RTMP URL: for viewers over HTTP.")
@_option("--bitrate KBIT", Whole(120, 50_000), None, "The generated clip's rate. Default: 500.")
@_option("--file PATH", FILE, None, "Loop this H.264 and AAC file instead.")
@_option("--max-p99 MS", Real(0), None, "Threshold: delay, 99th percentile.")
@_option("--max-join MS", Real(0), None, "Threshold: time to a key frame, 99th percentile.")
@_option("--max-failed N", Whole(0), None, "Threshold: viewers that could not join.")
@_option("--max-dropped N", Whole(0), None, "Threshold: viewers cut off after joining.")
@_option("--max-gaps N", Whole(0), None, "Threshold: breaks in the order of frames.")
@_option("--max-corrupt N", Whole(0), None, "Threshold: damaged frames.")
@_option("--max-rebuffers N", Whole(0), None, "Threshold: times a player ran dry.")
@click.option("--find-limit", is_flag=True, help="Raise the audience until a threshold breaks.")
@_option("--up-to N", Whole(1), 100_000, "Where --find-limit gives up.")
@click.option("--json", is_flag=True, help="Print one JSON object.")
@_option("--report FILE.html", FILE, None, "Draw the run over time.")
def loadgen(
    url: str,
    publish: bool,
    publish_to: str | None,
    bitrate: int | None,
    file: Path | None,
    find_limit: bool,
    up_to: int,
    json: bool,
    report: Path | None,
    **audience: Any,
) -> None:
    """Load a streaming server with viewers, and report what they got."""
    from loadgen.main import main
    from loadgen.plan import Plan, Share
    from loadgen.target import Target

    target = Target.parse(url)
    inlet = Target.parse(publish_to) if publish_to else target
    publish |= bool(publish_to)
    if publish and inlet.protocol != "rtmp":
        raise UserError("publishing needs an RTMP URL: give one with --publish-to")
    if not publish and (bitrate or file):
        raise UserError("--bitrate and --file need --publish")
    if bitrate and file:
        raise UserError("a --file is sent as it is, so it takes no --bitrate")
    if find_limit and up_to < audience["viewers"]:
        raise UserError("--find-limit starts at --viewers, which is more than --up-to")
    limits = [name for name in audience if name.startswith("max_")]
    thresholds = given({flag_of(name): audience.pop(name) for name in limits})
    for name in ("slow", "frozen", "decode"):
        audience[name] = Share.parse(flag_of(name), audience[name])
    plan = Plan(target.resolved(), publish_to=inlet.resolved(), **audience)
    source = (file or bitrate or DEFAULT_KBIT) if publish else None
    sys.exit(main(plan, source, thresholds, up_to if find_limit else None, json, report))
