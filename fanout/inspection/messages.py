"""What the master and the probes say to each other."""

from msgspec import Struct

from actors import Ref
from fanout.context.blocks import Action
from fanout.control.reports import (
    ActorRow,
    Branch,
    CrashRow,
    Diagnosis,
    Process,
    StreamRow,
    Version,
    ViewerRow,
)

REPORT_EVERY = 1.0


class Report(Struct):
    """One process's last second."""

    process: Process
    top: list[ActorRow] = []
    diagnoses: list[Diagnosis] = []
    slow_viewers: int = 0
    slowest: ActorRow | None = None
    bytes_sent: int = 0
    skips: int = 0
    crashes: list[CrashRow] = []
    handlers: Version | None = None
    """The calls and errors of this second."""


class Rows(Struct):
    """A probe's share of a list."""

    actors: list[ActorRow] = []
    streams: list[StreamRow] = []
    viewers: list[ViewerRow] = []
    trees: list[Branch] = []


class Attend(Struct):
    """The answer is an examiner, which lives as long as the session."""

    session: Ref


class Examine(Struct):
    number: int


class TakeProfile(Struct):
    number: int
    seconds: float


class Expel(Struct):
    number: int
    dry_run: bool = False


class Expelled(Struct):
    """Who it was, and the block that would keep them away."""

    actor: ActorRow
    action: Action
    subject: str


class Refusal(Struct):
    reason: str
