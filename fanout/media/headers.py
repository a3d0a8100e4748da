"""The metadata and codec headers that a viewer needs before its first frame."""

from collections.abc import Set
from dataclasses import dataclass, field

from fanout.media.frame import DATA, Frame
from fanout.media.tags import SEQUENCE_START, TRACK_INFO, read_tag

METADATA = b"\x02\x00\x0aonMetaData"
SIZE_LIMIT, COUNT_LIMIT = 1 << 20, 64
"""The most that a stream's headers may come to. One that would pass either is ignored."""

Slot = tuple[int, int, int]
"""The kind of frame, the track number and the packet type."""
METADATA_SLOT = (DATA, 0, 0)


@dataclass(slots=True)
class Headers:
    in_force: dict[Slot, bytes] = field(default_factory=dict)
    offered: dict[Slot, bytes] = field(default_factory=dict)
    excess: str = ""
    """The limit that a header has been ignored for, if any."""

    def offer(self, slot: Slot, data: bytes) -> None:
        """A repeat of the header in force changes nothing."""
        self.offered.pop(slot, None)
        if self.in_force.get(slot) == data:
            return
        together = self.in_force | self.offered | {slot: data}
        if len(together) > COUNT_LIMIT:
            self.excess = f"{COUNT_LIMIT} headers"
        elif sum(map(len, together.values())) > SIZE_LIMIT:
            self.excess = f"{SIZE_LIMIT} bytes of headers"
        else:
            self.offered[slot] = data

    def keep_only(self, kind: int, track: int, codec: str) -> None:
        """Forget what a track's earlier codec left behind."""
        for slot in ((kind, track, SEQUENCE_START), (kind, track, TRACK_INFO)):
            if slot in self.in_force and read_tag(kind, self.in_force[slot]).codec != codec:
                del self.in_force[slot]

    def adopt(self, kinds: Set[int]) -> list[bytes]:
        """Put in force what has been offered for these kinds of frame, and return it."""
        slots = sorted(slot for slot in self.offered if slot[0] in kinds)
        self.in_force.update((slot, self.offered.pop(slot)) for slot in slots)
        return [self.in_force[slot] for slot in slots]

    def promise(self, kind: int) -> bool:
        return any(slot[0] == kind for slot in self.offered)

    def clear_metadata(self) -> None:
        self.in_force.pop(METADATA_SLOT, None)

    def as_frames(self, time: int) -> list[Frame]:
        """Metadata, then video, then audio."""
        slots = sorted(self.in_force, key=lambda slot: (-slot[0], slot))
        return [Frame(slot[0], time, self.in_force[slot]) for slot in slots]
