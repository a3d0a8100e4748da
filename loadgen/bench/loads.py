"""Loads at the edges of what users bring, each beside the peers."""

import sys
from collections.abc import Iterator

from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.media.headers import METADATA
from fanout.rtmp import amf
from loadgen.bench import figures
from loadgen.bench.servers import SERVERS
from loadgen.bench.trial import KBIT, Load, measure, set_core_aside
from loadgen.launch import FANOUT, Server, running
from loadgen.messages import Clip
from loadgen.plan import make_clip

PEERS = ("fanout", "srs-100", "nginx")
AAC = 10


def compare_loads(scale: float) -> str:
    core, rows = set_core_aside(), []
    for title, load, clip, servers in _trials():
        load = load._replace(seconds=max(2, load.seconds * scale))
        for name, server in servers.items():
            if server.is_installed:
                print(f"{title}: {name}", file=sys.stderr)
                rows.append((title, *figures.row(measure(name, server, load, clip, core))))
                title = ""
    return figures.markdown(("load", *figures.COLUMNS), rows)


def _trials() -> Iterator[tuple[str, Load, Clip, dict[str, Server]]]:
    peers, usual = {name: SERVERS[name] for name in PEERS}, make_clip(KBIT)
    yield "Radio: 2,000 viewers at 64 kbit/s", Load(2000, 1, 64), _only(AUDIO, usual), peers
    sport = make_clip(20_000, rate=60)
    yield "200 viewers at 20 Mbit/s and 60 frames a second", Load(200, 1, 20_000), sport, peers
    small = Load(50, 50, 4000, chunk_size=128)
    yield "50 encoders at 4 Mbit/s in 128-byte chunks", small, make_clip(4000), peers
    yield "2,000 viewers of 50 unequal streams", Load(2000, 50, KBIT, is_skewed=True), usual, peers
    cameras = _only(VIDEO, make_clip(200, rate=15))
    yield "2,000 cameras, one of them watched", Load(1, 2000, 112), cameras, peers
    two = FANOUT.with_flags("--workers", "2")
    yield "2,000 viewers on two workers", Load(2000, 1, KBIT), usual, {"fanout": two}
    with running(FANOUT.with_flags("--workers", "1")) as origin:
        edge = FANOUT.with_flags("--origin", f"rtmp://127.0.0.1:{origin.port}")
        load = Load(2000, 1, KBIT, inlet=origin.target("bench"))
        yield "2,000 viewers on an edge", load, usual, {"fanout": edge}


def _only(kind: int, clip: Clip) -> Clip:
    headers = [header for header in clip.headers if header.kind == kind]
    if kind == AUDIO:
        headers.insert(0, Frame(DATA, 0, METADATA + amf.encode({"audiocodecid": AAC})))
    return Clip(headers, [frame for frame in clip.frames if frame.kind == kind], clip.length)
