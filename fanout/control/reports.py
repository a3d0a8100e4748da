"""What the server says about itself. CPU is in percent of one core, and times are in seconds."""

from typing import Literal

from msgspec import Struct

from fanout.text import counted

Sort = Literal["mailbox", "cpu", "age", "messages", "bytes"]
Trouble = Literal[
    "blocked", "backlog", "saturated", "recording", "late-publisher", "slow-viewers", "draining"
]
"""In the order in which they are reported."""
Recording = Literal["", "on", "behind", "failing"]
SORT_FIELDS: dict[Sort, str] = {
    "mailbox": "mailbox",
    "cpu": "cpu",
    "age": "mailbox_age",
    "messages": "messages",
    "bytes": "bytes",
}
MASTER = "m"


def actor_id(worker: int | None, number: int | str) -> str:
    return f"{MASTER if worker is None else worker}.{number}"


class ActorRow(Struct, gc=False):
    id: str
    kind: str
    name: str
    worker: int | None
    """None in the master."""
    peer: str = ""
    mailbox: int = 0
    mailbox_age: float = 0.0
    cpu: float = 0.0
    messages: float = 0.0
    """Per second."""
    bytes: int = 0
    version: int = 0
    """Of the handlers that it runs. 0 is none."""

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.kind, self.name, self.peer)))

    def matches(self, words: str) -> bool:
        return matches(words, f"{self.id} {self.title}")


def matches(words: str, text: str) -> bool:
    text = text.casefold()
    return all(word in text for word in words.casefold().split())


def ranked(rows: list[ActorRow], sort: Sort) -> list[ActorRow]:
    field = SORT_FIELDS[sort]
    return sorted(rows, key=lambda row: (getattr(row, field), row.cpu), reverse=True)


class Line(Struct, frozen=True, gc=False):
    file: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{self.function} ({self.file.rpartition('/')[2]}:{self.number})"


class Stuck(Struct):
    actor: ActorRow | None
    stack: list[Line]
    seconds: float = 0.0


class Process(Struct):
    worker: int | None
    pid: int
    cpu: float
    """As the kernel reports it."""
    actor_cpu: float
    loop_cpu: float
    core_wait: float
    """The percentage of the time that it was ready to run while others had the cores."""
    memory: int
    lag: float
    longest_mailbox: int = 0
    viewers: int = 0
    streams: int = 0
    throughput: float = 0.0
    """Bits per second, to viewers."""
    stuck: Stuck | None = None


class Diagnosis(Struct):
    trouble: Trouble
    text: str
    actor: str | None = None


class Version(Struct):
    """One version of the handlers, from when it was switched to."""

    number: int
    since: float
    note: str = ""
    calls: dict[str, int] = {}
    errors: dict[str, int] = {}


class Reloaded(Struct):
    version: int
    note: str
    changed: list[str]
    need_restart: list[str]

    def __str__(self) -> str:
        parts = [
            f"handlers v{self.version} are running"
            if self.version
            else "reloaded, with no handlers",
            self.note,
            self.changed and f"changed: {', '.join(self.changed)}",
            self.need_restart and f"NOT changed until a restart: {', '.join(self.need_restart)}",
        ]
        return "; ".join(str(part) for part in parts if part)


class Draining(Struct):
    is_on: bool
    notice_left: float
    viewers: int
    is_over: bool
    """Nobody watches, and nobody can join."""


class Upgraded(Struct):
    workers: int
    connections: int
    seconds: float
    """From when the old workers were stopped until the new ones ran."""
    left_behind: list[str]
    closed_sessions: int = 0
    """Those that could not be exported or restored."""

    def __str__(self) -> str:
        done = (
            f"upgraded: {counted(self.workers, 'worker')} took over "
            f"{counted(self.connections, 'connection')} in {self.seconds * 1000:.0f} ms"
        )
        if self.closed_sessions:
            closed = counted(self.closed_sessions, "session")
            done += f"; closed {closed} that could not be restored: see the log"
        again = ", ".join(self.left_behind)
        return f"{done}; reconnecting, while viewers stay: {again}" if again else done


class EraRow(Struct):
    version: int
    seconds: float
    cpu: float
    errors: int


class Moment(Struct):
    time: float
    viewers: int
    streams: int
    throughput: float
    processes: list[Process]
    diagnoses: list[Diagnosis]
    actors: list[ActorRow]
    handlers: list[Version] = []
    """The previous version, if there was one, and the running one."""


RelayState = Literal["idle", "connecting", "up", "slow", "failing"]


class RelayRow(Struct):
    id: str
    role: str
    peer: str
    state: RelayState
    error: str
    """The last one, even if it has recovered since."""


class StreamRow(Struct):
    id: str
    name: str
    worker: int | None
    on_air: bool
    viewers: int
    video: str = ""
    audio: str = ""
    bitrate: float = 0.0
    frame_rate: float = 0.0
    key_frame_interval: float = 0.0
    late: float = 0.0
    relays: list[RelayRow] = []
    recording: Recording = ""


class ViewerRow(Struct):
    id: str
    stream: str
    peer: str
    protocol: str
    lag: float = 0.0
    """From here on, nothing is known of an HLS viewer."""
    frames_waiting: int = 0
    skips: int = 0
    kernel_queue: int = 0
    round_trip: float = 0.0
    retransmits: int = 0


class Branch(Struct):
    """A supervisor, one of its children, or a count of the actors that nobody restarts."""

    id: str
    title: str
    children: list[Branch] = []


class CrashRow(Struct):
    time: float
    id: str
    summary: str
    traceback: str


class Supervision(Struct):
    trees: list[Branch]
    crashes: list[CrashRow]


class Mail(Struct):
    type: str
    count: int
    weight: int
    oldest: float


class Details(Struct):
    actor: ActorRow
    doing: Literal["idle", "running", "waiting", "stuck"]
    stack: list[Line]
    state: dict[str, str] = {}
    mail: list[Mail] = []
    cpu_by_stream: dict[str, float] = {}
    """For a Writer."""
    eras: list[EraRow] = []
    """Under the previous version of the handlers, and under this one."""


class StackCount(Struct):
    stack: list[Line]
    samples: int
    waiting: bool


class Profile(Struct):
    actor: ActorRow
    seconds: float
    samples: int
    """All that were taken, including those that found the actor idle."""
    stacks: list[StackCount]


class ShellOutput(Struct):
    text: str
    wants_more: bool


class PublishTo(Struct):
    address: str
    key: str


class OverrideRow(Struct):
    kind: str
    """record-start, record-stop, block-publish or block-play."""
    subject: str
    expires_at: float | None = None
    """In Unix time."""


class Identity(Struct):
    """What a command compares with its own settings. Paths are real paths."""

    config_file: str
    state_dir: str
    rtmp: str
