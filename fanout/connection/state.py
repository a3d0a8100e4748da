"""What a connection knows, as plain data that any worker can carry on from."""

from time import monotonic
from typing import NamedTuple

from msgspec import Struct, field

from actors import RawSocket, Ref
from fanout.delivery.messages import Place
from fanout.errors import PeerError
from fanout.feed.formats import RTMP
from fanout.rtmp.session import Play, Publish, Session


class Ration(NamedTuple):
    at_once: int
    each_second: int
    excess: str

    def charge(self, paid_until: float, amount: int) -> float:
        """The new `paid_until`. Raises PeerError."""
        now = monotonic()
        paid_until = max(paid_until, now) + amount / self.each_second
        if paid_until - now > self.at_once / self.each_second:
            raise PeerError(self.excess)
        return paid_until


INPUT = Ration(128 << 10, 4 << 10, "it sends too much for a client that does not publish")
COMMANDS = Ration(200, 20, "it sends commands too fast")


class Client(Struct):
    socket: RawSocket
    address: str
    session: Session = field(default_factory=Session)
    """Its `outgoing` holds what the socket has not taken yet. HTTP uses nothing else of it."""

    input_paid_until: float = 0.0
    commands_paid_until: float = 0.0
    is_proxied: bool = False
    """If so it needs a key to publish, even once a reload has unlisted its proxy."""


class Greeting(Struct):
    """It has yet to be allowed to publish or play."""

    client: Client
    request: Publish | Play | None = None


class Credential(Struct):
    """A key, and the stream name that the client asked for. The keeper answers if it is valid."""

    name: str
    key: str


class WatchCredential(Struct):
    """Has the keeper close `publisher` when its key is revoked."""

    publisher: Ref
    credential: Credential


class Publishing(Struct):
    client: Client
    name: str
    stream: Ref
    take: int | None = None
    credential: Credential | None = None


class Viewing(Struct):
    client: Client
    name: str
    place: Place
    query: dict[str, str]
    since: float
    protocol: str = RTMP


class HttpViewing(Viewing):
    headers: bytes = b""
    """For its response, as whole lines."""
    is_head: bool = False
    is_answered: bool = False


class Move(Struct):
    """Asks a connection to go to another worker. The answer is its new actor."""

    node: int
