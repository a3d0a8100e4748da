"""The overview's four lists: what each asks the server, and how it is shown."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from rich.text import Text

from console import details, tables
from fanout.control import requests
from fanout.control.client import Control
from fanout.control.reports import Moment, Sort, StreamRow, Supervision, ViewerRow, matches, ranked

View = Literal["Actors", "Streams", "Viewers", "Tree"]
VIEWS: tuple[View, ...] = get_args(View)
ROWS = 100


@dataclass(frozen=True)
class Choice:
    view: View = "Actors"
    sort: Sort = "cpu"
    filter: str = ""


@dataclass
class Reading:
    now: Moment
    history: list[Moment]
    streams: list[StreamRow] = field(default_factory=list)
    viewers: list[ViewerRow] = field(default_factory=list)
    supervision: Supervision | None = None


def fetch(control: Control, choice: Choice, history_after: float) -> Reading:
    top = requests.Top(choice.sort, choice.filter, ROWS if choice.view == "Actors" else 0)
    history = control.ask(requests.History(history_after), list[Moment])
    reading = Reading(control.ask(top, Moment), history)
    match choice.view:
        case "Streams":
            reading.streams = control.ask(requests.Streams(), list[StreamRow])
        case "Viewers":
            reading.viewers = control.ask(requests.Viewers(choice.filter, ROWS), list[ViewerRow])
        case "Tree":
            reading.supervision = control.ask(requests.Tree(), Supervision)
    return reading


class Listing:
    """The rows of one view. Only those that are on the screen are turned into text."""

    def __init__(self, choice: Choice, now: Moment, reading: Reading) -> None:
        self._choice, words = choice, choice.filter
        self._actors = ranked([row for row in now.actors if row.matches(words)], choice.sort)
        self._streams = [row for row in reading.streams if matches(words, f"{row.id} {row.name}")]
        self._viewers = reading.viewers
        self._tree = (
            [*details.supervision_lines(reading.supervision)] if reading.supervision else []
        )
        self.ids: list[str] = {
            "Actors": [row.id for row in self._actors],
            "Streams": [row.id for row in self._streams],
            "Viewers": [row.id for row in self._viewers],
            "Tree": [id for id, _ in self._tree],
        }[choice.view]

    def lines(self, rows: slice, width: int) -> list[Text]:
        """A heading and those rows."""
        match self._choice.view:
            case "Actors":
                return tables.actor_table(self._actors[rows], self._choice.sort, width)
            case "Streams":
                return tables.stream_table(self._streams[rows], width)
            case "Viewers":
                return tables.viewer_table(self._viewers[rows], width)
            case "Tree":
                return [Text(), *(line for _, line in self._tree[rows])]
