"""What a Stream hears from its publisher and says to the Writers."""

import enum
from typing import Any

from msgspec import Struct

from actors import Ref, named
from fanout.feed.batch import Batch
from fanout.media.frame import Frame
from fanout.rtmp.stretch import Stretch

LOCATOR = named("locator")
CLAIM_EVERY = 0.05


class StartFeed(Struct):
    """For a doorman. The answer is the new actor."""

    feed: str


class Find(Struct):
    """Asks the locator. The answer is a `Found`. One that must not wait gives `reply_to`."""

    name: str
    reply_to: Ref | None = None
    start: bool = True
    """Whether to start the feed if it does not exist."""


class Found(Struct):
    name: str
    stream: Ref | None
    """None if there is none, or if the master did not answer."""


class IsOnAir(Struct):
    """With `wake`, a source or origin is set going, and the answer is None while it may come."""

    wake: bool = False


class Claim(Struct):
    """Asks to publish. The answer is a `Grant`."""

    publisher: Ref
    first_asked_at: float


class Verdict(enum.Enum):
    GRANTED = "granted"
    WAIT = "wait"
    SOON = "soon"
    """Its recorder is not listening yet."""
    REFUSED = "refused"


class Grant(Struct):
    verdict: Verdict
    take: int = 0
    reason: str = "the stream already has a live publisher"
    """Unless it is granted."""


class Frames(Struct, array_like=True, gc=False):
    take: int
    frames: list[Frame]
    stretch: Stretch | None = None
    """In place of `frames`."""

    @property
    def weight(self) -> int:
        return self.stretch.weight if self.stretch else len(self.frames)

    @property
    def size(self) -> int:
        return len(self.stretch.chunks) if self.stretch else sum(len(f.data) for f in self.frames)


class Handover(Struct):
    """The take goes on under another actor: None while the connection is between processes."""

    take: int
    publisher: Ref | None


class Withdraw(Struct):
    """A relay has lost its line. Its take, if it had one, is over."""

    take: int
    is_refused: bool
    """The other end said no. Viewers who have seen nothing yet need not wait."""
    is_forbidden: bool
    """Nobody need wait."""


class Borrowed(Struct):
    """A batch of the fallback, or None when that is off air too."""

    lender: Ref
    batch: Batch | None


class Resume(Struct):
    """An upgrade is through, and the Stream that has inherited may act again."""

    has_publisher: bool
    relays: list[Any]


class Downstream(Struct):
    """This viewer is an edge."""

    viewer: Ref
    edges: list[str]


class Audience(Struct):
    """Tells the publisher what each of its reads costs, in socket writes, and if they can wait."""

    writes: int
    is_patient: bool


class Dismiss(Struct):
    """Tells a connection to close."""

    reason: str


class Subscribe(Struct):
    """Brings a `Snapshot` the first time, and then each batch. Repeats update the figures."""

    subscriber: Ref
    viewers: int
    writes: int
    """What each batch costs, in socket writes."""
    clock: int = 0
    """How far it got with an earlier actor of this feed."""
    is_patient: bool = False
    """Whether it would not notice if its mail came some tenths of a second late."""


class Unsubscribe(Struct):
    subscriber: Ref


class CountViewers(Struct):
    """In all formats."""

    stream: str


class Snapshot(Struct):
    stream: str
    batches: list[Batch]


class OffAir(Struct):
    stream: str
    for_good: bool = False
    """Viewers get no grace period."""
