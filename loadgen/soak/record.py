"""All that a soak saw, to be judged once it is over. Times are in ms of the shared clock."""

from collections import Counter

from msgspec import Struct, field

from loadgen.messages import BINS_PER_MS, Counts, Incident, OffAir, OnAir, Sample


class Kill(Struct):
    stopped_at: float
    """When it was frozen, so that its connections could be listed."""
    at: float
    pid: int
    connections: set[tuple[int, int]]
    """The server's and the client's port of each one that the worker held."""
    streams: set[str]


class Census(Struct):
    """Of a server with no clients."""

    descriptors: dict[str, int]
    """By process."""
    actors: dict[str, int]
    """By kind."""


class Record(Struct):
    protocols: list[str]
    began: float
    before: Census
    after: Census | None = None
    healthy: Counts = field(default_factory=Counts)
    impaired: Counts = field(default_factory=Counts)
    incidents: list[Incident] = []
    airings: list[OnAir | OffAir] = []
    kills: list[Kill] = []
    jumps: int = 0
    reloads: int = 0
    longest_wait: float = 0
    """The longest that a healthy viewer went without a newer frame on some track."""
    longest_waiter: str = ""
    own_wait: float = 0
    """The longest that a ready socket waited for the generator."""
    memory: list[tuple[float, dict[str, float]]] = []
    """Resident MB by process, over time."""
    log: str = ""
    has_survivor: bool = True
    error: str = ""
    """Why the soak ended early."""

    def add(self, samples: list[Sample], now: float) -> None:
        for sample in samples:
            self.healthy.add(sample.healthy)
            self.impaired.add(sample.impaired)
            self.incidents += sample.incidents
            self.airings += sample.airings
            self.jumps += sample.jumps
            self.own_wait = max(self.own_wait, max(sample.read_waits, default=0) / BINS_PER_MS)
            if (wait := now - (sample.served_until or now)) > self.longest_wait:
                self.longest_wait, self.longest_waiter = wait, sample.last_served

    @property
    def breaks(self) -> list[OffAir]:
        return [airing for airing in self.airings if isinstance(airing, OffAir)]

    def next_on_air(self, stream: str, after: float) -> OnAir | None:
        starts = (airing for airing in self.airings if isinstance(airing, OnAir))
        return next((on for on in starts if on.stream == stream and on.at > after), None)


def tallied(words: list[str]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in Counter(words).most_common())
