"""What a relay hands to its successor in an upgrade."""

from msgspec import Struct

from actors import RawSocket
from fanout.delivery.messages import Place
from fanout.feed.batch import Batch
from fanout.rtmp.client import Client


class SavedLine(Struct):
    socket: RawSocket
    session: Client


class SavedRelay(Struct):
    stream: str = ""
    made_from: tuple[str, ...] = ()
    line: SavedLine | None = None
    numbers: tuple[int, ...] = ()
    """A puller's turn and take; a stand-in's two takes and last batch."""
    place: Place | None = None
    batches: list[Batch] = []
