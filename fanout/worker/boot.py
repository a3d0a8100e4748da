"""What a starting worker and the master say to each other."""

from msgspec import Struct

from actors import RawSocket, Ref
from fanout.context.overrides import Overrides
from fanout.settings import Settings


class Enlist(Struct):
    """The worker's first message. The answer is its `Orders`."""


class Orders(Struct):
    settings: Settings
    overrides: Overrides
    rtmp: list[RawSocket]
    http: list[RawSocket]
    is_on_standby: bool


class Ready(Struct):
    pass


class NotReady(Struct):
    """The handlers did not load. The worker will try again."""

    reason: str


class Inherit(Struct):
    """For the heir, in an upgrade. The answer is a `Feeds`."""

    dock: RawSocket
    senders: int
    progress_socket: RawSocket


class Feeds(Struct):
    by_name: dict[str, Ref]


class Connect(Struct):
    """Every feed is in the directory: subscribe to those that are needed here.

    The answer is a `SessionResults`.
    """
