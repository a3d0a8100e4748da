"""What handlers are given. The manual is docs/handlers.md."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal


class Reject(Exception):  # noqa: N818
    """Raise it in `on_publish` or `on_play` to refuse the client, who is told its text."""


@dataclass(slots=True)
class Request:
    """A client that asks to publish or play."""

    name: str
    """Such as `live/show`. Assign to it to give the client another stream."""
    query: dict[str, str] = field(default_factory=dict, repr=False)
    address: str = "127.0.0.1"
    """The client's IP address."""
    protocol: str = "rtmp"
    """Or `flv`, `ts`, `mp4`, `hls` or `recording`."""
    _count_viewers: Callable[[str], int] = field(default=lambda _: 0, repr=False)

    @property
    def viewers(self) -> int:
        """How many are watching `name` now. Each use asks every worker."""
        return self._count_viewers(self.name)


@dataclass(slots=True)
class Stream:
    name: str
    state: dict[str, Any] = field(default_factory=dict)
    """Yours, for plain data. It survives reloads, and reconnects within the grace period."""


@dataclass(slots=True)
class Frame:
    """One audio or video frame. Changes to `time` and `data` take effect."""

    kind: Literal["audio", "video"]
    time: int
    """Milliseconds on the encoder's clock."""
    data: bytes = field(repr=False)
    """The body of an FLV tag."""
    is_key: bool
    codec: str


@dataclass(slots=True)
class Viewer:
    name: str
    """The stream that it plays."""
    query: dict[str, str] = field(default_factory=dict, repr=False)
    address: str = "127.0.0.1"
    protocol: str = "rtmp"
    seconds: float = 0.0
    """How long it has been playing."""
    is_closed: bool = False

    def skip(self) -> None:
        """Let it skip to the newest key frame, which is also what happens by default."""
        self.is_closed = False

    def close(self) -> None:
        self.is_closed = True

    def move_to(self, name: str) -> None:
        """Carry on with another stream, on the same connection and the same clock."""
        self.name = name
