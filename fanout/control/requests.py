"""What can be asked over the control socket. Each request and answer is one line of JSON."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from fanout.control.reports import Sort

LONGEST_PROFILE = 60
LONGEST_RELOAD, LONGEST_UPGRADE = 70, 240
DEFAULT_NOTICE = 5
SHELL_COMPUTE_LIMIT, SHELL_WAIT_LIMIT = 1.0, 60.0
Limit = Annotated[int, Meta(ge=0)]


class Request(Struct, tag_field="ask", tag=str.lower):
    pass


class Top(Request):
    """The answer is the present `Moment`, with the actors in rank order."""

    sort: Sort = "cpu"
    filter: str = ""
    limit: Limit = 20


class History(Request):
    """The answer is the `Moment` of each second since `after`, for up to ten minutes."""

    after: float = 0.0


class Streams(Request):
    """The answer is a list of `StreamRow`, the largest audience first."""


class Viewers(Request):
    """The answer is a list of `ViewerRow`, the furthest behind first."""

    filter: str = ""
    limit: Limit = 20


class Tree(Request):
    """The answer is a `Supervision`."""


class Inspect(Request):
    """The answer is a `Details`."""

    id: str


class Sample(Request):
    """The answer is a `Profile`."""

    id: str
    seconds: Annotated[float, Meta(gt=0, le=LONGEST_PROFILE)] = 2.0


class Kick(Request):
    """Closes a connection or stops a stream. The answer says what was done."""

    id: str
    block_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0.0


class Evaluate(Request):
    """One line of Python. The answer is a `ShellOutput`."""

    worker: int
    line: str


class Reload(Request):
    """The answer is a `Reloaded`."""


class Rollback(Request):
    """The answer is a `Reloaded`."""


class Upgrade(Request):
    """The answer is an `Upgraded`."""

    workers: Annotated[int, Meta(ge=1, le=256)] | None = None


class Drain(Request):
    """The answer is a `Draining`."""

    action: Literal["begin", "undo", "ask"]
    notice: Annotated[float, Meta(ge=0, le=1e9)] = DEFAULT_NOTICE


class Key(Request):
    """The answer is a `PublishTo`."""

    name: str
    rotate: bool = False


class Move(Request):
    """Moves a publisher or viewer to another worker. The answer is its new id."""

    id: str
    worker: int


class Record(Request):
    """Starts or stops recording a stream. The answer says what was done."""

    name: str
    is_on: bool | None
    """None removes the override."""


class Unblock(Request):
    """The answer says what was done."""

    subject: str


class ListOverrides(Request):
    """The answer is a list of `OverrideRow`."""


class Token(Request):
    """The answer is the API token."""

    rotate: bool = False


class Identify(Request):
    """The answer is an `Identity`."""


AnyRequest = (
    Top
    | History
    | Streams
    | Viewers
    | Tree
    | Inspect
    | Sample
    | Kick
    | Evaluate
    | Reload
    | Rollback
    | Upgrade
    | Drain
    | Key
    | Move
    | Record
    | Unblock
    | ListOverrides
    | Token
    | Identify
)


class Answer(Struct, omit_defaults=True):
    value: Raw = Raw(b"null")
    error: str | None = None
