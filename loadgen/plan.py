"""What a run is to do, and how that is shared among processes."""

import math
import random
import resource
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from fanout.errors import UserError
from fanout.rtmp.chunk_writer import CHUNK_SIZE
from loadgen.messages import Antics, Clip, Habit, Job, Publish, Seat, Watch
from loadgen.target import Target

SPARE_DESCRIPTORS = 16
USUAL_FRAME_STEP = 20


class Share(Struct, frozen=True):
    """A number of viewers, or a percentage of them."""

    amount: float = 0
    is_percent: bool = False

    @classmethod
    def parse(cls, flag: str, text: str) -> Share:
        is_percent = text.endswith("%")
        try:
            amount = float(text[:-1]) if is_percent else int(text)
        except ValueError:
            amount = -1
        if not 0 <= amount <= (100 if is_percent else math.inf):
            raise UserError(f"{flag} takes a number of viewers or a share, such as 20 or 5%")
        return cls(amount, is_percent)

    def of(self, viewers: int) -> int:
        return math.ceil(viewers * self.amount / 100 if self.is_percent else self.amount)


class Plan(Struct, frozen=True):
    """Times are in seconds, and rates are per second."""

    target: Target
    viewers: int
    duration: float
    streams: int = 1
    processes: int = 1
    ramp: float = 1000
    churn: float = 0
    slow: Share = Share()
    frozen: Share = Share()
    decode: Share = Share()
    buffer: float = 1
    timeout: float = 5
    clip: Clip | None = None
    publish_to: Target | None = None
    """Where the clip goes, if not to `target`."""
    other_targets: tuple[Target, ...] = ()
    """The same streams in other formats, which get equal parts of the audience."""
    skim: Share = Share()
    antics: Antics | None = None
    is_audited: bool = False
    nap: float = 0.0005
    chunk_size: int = CHUNK_SIZE
    is_skewed: bool = False
    """Whether the nth stream has an nth of the first one's audience."""

    def check(self) -> None:
        if sum(share.of(self.viewers) for share in (self.slow, self.frozen, self.decode)) > (
            self.viewers
        ):
            raise UserError("--slow, --frozen and --decode add up to more than --viewers")
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if self.viewers > self.most_viewers:
            processes = math.ceil(self.viewers / max(1, limit - SPARE_DESCRIPTORS))
            raise UserError(
                f"a process may open {limit} descriptors, too few for {self.viewers} viewers: "
                f"raise `ulimit -Hn` or use --processes {processes}"
            )

    @property
    def most_viewers(self) -> int:
        return (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - SPARE_DESCRIPTORS) * self.processes

    def publishing(self) -> list[Job]:
        if self.clip is None:
            return []
        return [
            Publish(
                *self._job(),
                self.publish_to or self.target,
                self.clip,
                self.antics,
                self.chunk_size,
            )
        ]

    def watching(self) -> list[Job]:
        """Decoders get a process of their own, where they hold nobody else up."""
        shares = {Habit.SLOW: self.slow, Habit.FROZEN: self.frozen, Habit.SKIMMING: self.skim}
        habits = [habit for habit, share in shares.items() for _ in range(share.of(self.viewers))]
        readers = self.viewers - self.decode.of(self.viewers)
        habits += [Habit.NORMAL] * (readers - len(habits))
        random.Random(0).shuffle(habits)
        habits += [Habit.DECODING] * (self.viewers - readers)
        targets = 1 + len(self.other_targets)
        streams = [number % self.streams for number in range(self.viewers)]
        if self.is_skewed:
            weights = [1 / rank for rank in range(1, self.streams + 1)]
            streams = random.Random(0).choices(range(self.streams), weights, k=self.viewers)
        seats = [
            Seat(number, number // self.streams % targets, streams[number], habit)
            for number, habit in enumerate(habits)
        ]
        groups = [seats[first : readers : self.processes] for first in range(self.processes)]
        return [self._watch(group) for group in (*groups, seats[readers:]) if group]

    def _job(self) -> tuple[int, float, float]:
        return self.streams, self.timeout * 1000, self.nap * 1000

    def _watch(self, seats: list[Seat]) -> Watch:
        part, clip = len(seats) / self.viewers, self.clip
        return Watch(
            *self._job(),
            [target.for_viewers() for target in (self.target, *self.other_targets)],
            seats,
            self.ramp * part,
            self.churn * part,
            self.buffer * 1000,
            {frame.kind for frame in clip.frames} if clip else set(),
            clip.length / len(clip.frames) if clip else USUAL_FRAME_STEP,
            self.is_audited,
        )


def make_clip(source: Path | int, rate: int = 0) -> Clip:
    """From a file, or generated at so many kbit/s. av's memory ends with the process used."""
    # Not a fork, whose command line would be this one's, key and all.
    flag = "--file" if isinstance(source, Path) else "--bitrate"
    command = [sys.executable, "-P", "-m", "loadgen.clip", flag, str(source), str(rate)]
    made = subprocess.run(command, capture_output=True, process_group=0)
    if made.returncode:
        cause = made.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(cause or "the clip could not be made")
    return msgspec.msgpack.decode(made.stdout, type=Clip)
