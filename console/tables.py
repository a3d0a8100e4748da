"""The lists of actors, streams and viewers."""

from collections import Counter
from collections.abc import Callable, Sequence

from rich.text import Text

from console.columns import Column, table
from console.figures import bitrate, duration, size
from fanout.control.reports import ActorRow, Sort, StreamRow, ViewerRow

SORT_TITLES: dict[Sort, str] = {
    "mailbox": "MAILBOX",
    "age": "AGE",
    "cpu": "CPU%",
    "messages": "MSG/S",
    "bytes": "HOLDS",
}
ID = Column("ID", lambda row: row.id, is_number=False)
ACTORS = (
    ID,
    Column("KIND", lambda row: row.kind, is_number=False),
    Column("NAME", lambda row: f"{row.name} {row.peer}".strip(), is_number=False, shrinks=True),
    Column("MAILBOX", lambda row: f"{row.mailbox:8,}"),
    Column("AGE", lambda row: f"{duration(row.mailbox_age) if row.mailbox else '-':>6}"),
    Column("CPU%", lambda row: f"{row.cpu:5.1f}"),
    Column("MSG/S", lambda row: f"{row.messages:6,.0f}"),
    Column("HOLDS", lambda row: f"{size(row.bytes) if row.bytes else '-':>6}"),
)
VERSION = Column("CODE", lambda row: f"v{row.version}" if row.version else "-")
STREAMS = (
    ID,
    Column("STREAM", lambda row: row.name, is_number=False, shrinks=True),
    Column("VIEWERS", lambda row: f"{row.viewers:,}"),
    Column("CODECS", lambda row: _codecs(row), is_number=False),
    Column("BITRATE", lambda row: bitrate(row.bitrate) if row.on_air else "-"),
    Column("FPS", lambda row: f"{row.frame_rate:.1f}" if row.video else "-"),
    Column("KEY EVERY", lambda row: duration(row.key_frame_interval) if row.video else "-"),
    Column("LATE", lambda row: duration(row.late) if row.on_air else "-"),
)
RELAY_SUMMARY = Column("RELAYS", lambda row: _relay_states(row), is_number=False)
RELAYS = (
    Column("ID", lambda pair: pair[1].id, is_number=False),
    Column("STREAM", lambda pair: pair[0], is_number=False),
    Column("RELAY", lambda pair: f"{pair[1].role} {pair[1].peer}", is_number=False),
    Column("STATE", lambda pair: pair[1].state, is_number=False),
    Column("LAST ERROR", lambda pair: pair[1].error or "-", is_number=False),
)
RECORDING = Column("RECORDING", lambda row: row.recording or "-", is_number=False)


def _of_socket(title: str, text: Callable[[ViewerRow], str]) -> Column:
    return Column(title, lambda row: "-" if row.protocol == "hls" else text(row))


VIEWERS = (
    ID,
    Column("STREAM", lambda row: row.stream, is_number=False, shrinks=True),
    Column("PEER", lambda row: row.peer, is_number=False),
    Column("VIA", lambda row: row.protocol, is_number=False),
    _of_socket("LAG", lambda row: duration(row.lag)),
    _of_socket("SKIPS", lambda row: f"{row.skips:,}"),
    _of_socket("KERNEL", lambda row: size(row.kernel_queue)),
    _of_socket("RTT", lambda row: duration(row.round_trip)),
    _of_socket("RETRANS", lambda row: f"{row.retransmits:,}"),
)


def actor_table(rows: Sequence[ActorRow], sort: Sort, width: int) -> list[Text]:
    columns = (*ACTORS, VERSION) if any(row.version for row in rows) else ACTORS
    return table(columns, rows, width, SORT_TITLES[sort])


def stream_table(rows: Sequence[StreamRow], width: int) -> list[Text]:
    columns = [*STREAMS, RELAY_SUMMARY] if any(row.relays for row in rows) else [*STREAMS]
    columns += [RECORDING] if any(row.recording for row in rows) else []
    return table(columns, rows, width, "VIEWERS")


def relay_table(rows: Sequence[StreamRow], width: int) -> list[Text]:
    relays = [(row.name, relay) for row in rows for relay in row.relays]
    return table(RELAYS, relays, width) if relays else []


def viewer_table(rows: Sequence[ViewerRow], width: int) -> list[Text]:
    return table(VIEWERS, rows, width, "LAG")


def _relay_states(row: StreamRow) -> str:
    counts = Counter(relay.state for relay in row.relays)
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "-"


def _codecs(row: StreamRow) -> str:
    return "+".join(filter(None, (row.video, row.audio))) if row.on_air else "off air"
