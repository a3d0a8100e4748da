"""What every format offers to the checker."""

from abc import ABC, abstractmethod
from typing import Any

from fanout.media.frame import Frame

LARGEST = 64 << 20
"""No frame, box or segment is held past this size."""
Snapshot = tuple[Any, ...]


class Format(ABC):
    has_video = True
    breaks = 0
    """Losses that the format itself has shown since the checker last reset this."""
    held = 0
    """Bytes of unfinished frames."""

    @abstractmethod
    def read(self, data: bytes) -> list[Frame]:
        """Raises PeerError and StatusError."""

    @abstractmethod
    def snapshot(self, time: int) -> Snapshot | None:
        """All that decides how the next bytes are read by a viewer whose clock is at `time`."""

    @abstractmethod
    def restore(self, snapshot: Snapshot, time: int) -> None:
        """Carry on from where another viewer took `snapshot`."""

    @property
    def is_personal(self) -> bool:
        """Whether the last read did something that a snapshot leaves out."""
        return False

    @property
    def awaited(self) -> str:
        """What the server has yet to send, before the first frame."""
        return "media"

    def pass_over(self, size: int) -> None:  # noqa: B027
        """So many bytes came that were not `read`."""

    def replies(self) -> bytes:
        """What to send the server."""
        return b""
