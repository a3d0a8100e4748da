"""What viewers and their Writer say to each other."""

from msgspec import Struct

from actors import RawSocket, Ref, named
from fanout.media.frame import TRACKS

WRITER = named("writer")


class Place(Struct):
    """Where a viewer is in its stream. Plain data, which any Writer can carry on from."""

    stream_id: int
    unsent: bytes = b""
    take: int = 0
    number: int = 0
    """The last batch that it was given."""
    zero: int = 0
    """The stream time at which the viewer's own clock reads zero."""
    began: int = 0
    """The stream time at which it last joined or skipped."""
    clock: int | None = None
    metadata: bytes = b""
    """The last that it was sent or, in a container, the last codec setup."""
    layout: bytes = b""
    is_unchunked: bool = False
    """An HTTP/1.0 viewer, which cannot share the others' bytes."""
    paused: bool = False
    muted: frozenset[int] = frozenset()
    unmuting: frozenset[int] = frozenset()
    """Muted tracks that come back at the next key frame."""
    unanchored: frozenset[int] = TRACKS
    """Less than all only in an upgrade, which has no time to anchor every viewer anew."""
    skips: int = 0
    blocked_since: float | None = None
    """When its full socket last took a byte."""
    fallback_access: dict[str, bool] | None = None
    """Whether `on_play` admits it to each fallback stream. None, for a push target, admits all."""
    withheld_since: float | None = None
    """Since when the stream has had only a fallback that the viewer is not admitted to."""


class Lend(Struct):
    """From now on only the Writer writes to the socket, and it closes it after the viewer.

    If the Writer crashes, it leaves `place` up to date for the next one.
    """

    viewer: Ref
    feed: str
    socket: RawSocket
    place: Place


class Reclaim(Struct):
    """Undoes a `Lend`. The answer is the `Place`."""

    viewer: Ref


class Steer(Struct):
    """All that came of one read of the viewer's commands."""

    viewer: Ref
    replies: bytes = b""
    """Whole control messages, to go out between two frames."""
    paused: bool | None = None
    tracks: dict[int, bool] = {}
    """The kinds of frame that it has turned on or off."""


class Expect(Struct):
    """A playing viewer is on its way here: keep what it may need. The answer is the Writer."""

    feed: str


class Ended(Struct):
    """The grace period is over."""


class FellBehind(Struct):
    """The viewer is about to skip."""
