"""What the old code hands to the new. With all that it holds, this is a versioned format."""

from typing import Any

from msgspec import Struct

from actors import RawSocket
from actors.source import Source
from fanout.connection.state import Greeting, HttpViewing, Publishing, Viewing
from fanout.context.overrides import Overrides
from fanout.control.reports import CrashRow, Moment, Version
from fanout.handlers.overrides import HookOverrides
from fanout.hls.usher import Enter
from fanout.http.connection import Exchange
from fanout.public.recordings import Download
from fanout.relay.saved import SavedRelay
from fanout.settings import Settings
from fanout.stream.batcher import Batcher

VERSION = 2
type SavedBatches = Any
"""A list of `Batch` as builtin types, so that its buffers can be shared: see `buffers.Bulk`."""
type SavedAttributes = Any
"""The result of `kept.save`."""


class Estate(Struct):
    """From the old master to the new, which starts its workers with it."""

    settings: Settings
    flags: dict[str, Any]
    source: Source
    earlier: list[Source]
    newest_version: int
    probation_ends: float
    overrides: HookOverrides
    ports: dict[str, list[RawSocket]]
    control: RawSocket
    control_path: str
    salt: bytes
    files: list[str]
    stamps: dict[str, tuple[int, int, int]]
    history: list[Moment]
    crashes: list[CrashRow]
    versions: list[Version]
    first_actor_id: int
    """Above any that the old processes can reach before they are suspended."""
    session_schema: list[str]
    """Describes the old code's `SESSION_TYPES`."""


class Progress(Struct):
    """The new master's answer to each step."""

    failure: str = ""
    docks: list[RawSocket] = []
    """Where each new worker takes its parcels."""
    closed_sessions: int = 0


class Belongings(Struct):
    """What may have changed until the old workers stood still."""

    senders: int
    overrides: Overrides
    drain: int
    totals: tuple[int, int, int]
    """Bytes sent, skips and crashes."""
    progress_socket: RawSocket


class Go(Struct):
    """From here on, the old code never touches a socket again."""


class SavedStream(Struct):
    name: str
    batcher: Batcher | None
    batches: SavedBatches
    is_borrowing: bool
    has_publisher: bool
    """Whether its publisher moves too."""
    handler_state: bytes | None
    filer: SavedAttributes


class SavedPackager(Struct):
    feed: str
    saved: SavedAttributes


class SavedChannel(Struct):
    feed: str
    batches: SavedBatches
    off_air_since: float | None


class SavedHlsViewer(Struct):
    entry: Enter
    since: float
    is_kicked: bool


class SavedRequests(Struct):
    exchange: Exchange
    download: Download | None


SESSION_TYPES = (Greeting, Publishing, Viewing, HttpViewing, SavedHlsViewer, SavedRequests)


class SavedSession(Struct):
    """One of `SESSION_TYPES`, encoded by itself."""

    type_name: str
    peer: str
    data: bytes = b""
    sockets: list[RawSocket] = []
    error: str = ""
    """Why it could not be exported."""
    published_stream: str = ""


class Arrival(Struct):
    """A proxy's connection, of which nothing has been read."""

    port: str
    socket: RawSocket
    address: str


class Parcel(Struct):
    """From an old worker to a new one."""

    streams: list[SavedStream] = []
    packagers: list[SavedPackager] = []
    channels: list[SavedChannel] = []
    relays: list[SavedRelay] = []
    sessions: list[SavedSession] = []
    arrivals: list[Arrival] = []
    is_last: bool = False
