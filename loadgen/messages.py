"""What the run and its child processes tell each other. Times are in ms."""

import enum
import time
from collections import Counter
from typing import Literal

from msgspec import Struct, field

from fanout.media.frame import Frame
from loadgen.target import Target

BINS_PER_MS = 10
Bins = dict[int, int]
"""How often each time was seen, in tenths of a ms."""


def clock() -> float:
    """The same in every process of a machine."""
    return time.monotonic() * 1000


def count(bins: Bins, ms: float, times: int = 1) -> None:
    at = int(ms * BINS_PER_MS)
    bins[at] = bins.get(at, 0) + times


class Habit(enum.Enum):
    NORMAL = "normal"
    DECODING = "decoding"
    SLOW = "slow"
    FROZEN = "frozen"
    SKIMMING = "skimming"
    """Takes everything, but looks at nothing after its first key frame.

    Over HLS it looks at no media at all, but still checks the numbers and plays its buffer.
    """


class Clip(Struct):
    headers: list[Frame]
    frames: list[Frame]
    length: int


class Seat(Struct, frozen=True, array_like=True):
    number: int
    target: int
    stream: int
    habit: Habit


class Antics(Struct, frozen=True):
    """The mean time between a publisher's tricks. One that has them also returns when cut off."""

    reconnect_every: float
    jump_every: float


class Job(Struct, tag=True):
    streams: int
    timeout: float
    nap: float
    """How long the process sleeps when it has nothing to do."""


class Watch(Job):
    targets: list[Target]
    seats: list[Seat]
    ramp: float
    churn: float
    buffer: float
    tracks: set[int]
    """Those that this run publishes, if it does."""
    frame_step: float
    """The mean time between frames."""
    is_audited: bool
    """Each incident is reported, and a viewer that is lost comes back."""

    @property
    def is_ours(self) -> bool:
        return bool(self.tracks)


class Publish(Job):
    target: Target
    clip: Clip
    antics: Antics | None
    chunk_size: int


class Call(Struct, array_like=True):
    """One TCP connection."""

    server_port: int
    own_port: int
    opened: float


class Gap(Struct):
    """The figures are known only from marks."""

    kind: int = 0
    after: float = 0
    """When the frame before it was planned."""
    expected: int = 0
    found: int = 0


Mishap = Literal["failure", "drop", "gap", "corrupt", "undecodable"]


class Incident(Struct):
    what: Mishap
    text: str
    at: float
    stream: str
    protocol: str
    habit: Habit
    dialled: float
    calls: list[Call]
    gap: Gap | None = None


class OnAir(Struct, tag=True):
    stream: str
    at: float
    numbers: dict[int, int]
    """Of each track's first frame."""


class OffAir(Struct, tag=True):
    stream: str
    at: float
    fault: str
    """Empty if the publisher chose to leave."""


class Counts(Struct):
    joined: int = 0
    left: int = 0
    frames: int = 0
    bytes: int = 0
    gaps: int = 0
    lost_frames: int = 0
    corrupt: int = 0
    rebuffers: int = 0
    rebuffer_ms: float = 0
    starved: int = 0
    decode_errors: int = 0
    decoded: dict[str, int] = field(default_factory=dict)
    """Pictures, by protocol."""
    failures: dict[str, int] = field(default_factory=dict)
    drops: dict[str, int] = field(default_factory=dict)

    def add(self, other: Counts) -> None:
        for name in self.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, dict):
                setattr(self, name, dict(Counter(ours) + Counter(theirs)))
            else:
                setattr(self, name, ours + theirs)

    @property
    def failed(self) -> int:
        return sum(self.failures.values())

    @property
    def dropped(self) -> int:
        return sum(self.drops.values())


class Sample(Struct):
    """What a child has seen since it was last asked."""

    healthy: Counts = field(default_factory=Counts)
    impaired: Counts = field(default_factory=Counts)
    """Slow and frozen viewers, whose troubles are meant to happen."""
    delays: Bins = field(default_factory=dict)
    joins: Bins = field(default_factory=dict)
    read_waits: Bins = field(default_factory=dict)
    send_waits: Bins = field(default_factory=dict)
    on_air: int = 0
    undialled: int = 0
    jumps: int = 0
    airings: list[OnAir | OffAir] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    served_until: float | None = None
    """Every healthy viewer has had the frames that were planned before this."""
    last_served: str = ""
    """What the viewer that sets `served_until` watches."""
    error: str = ""
    """Why the run cannot go on."""
