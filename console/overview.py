"""The main page: the header, the diagnosis and one list."""

from dataclasses import replace
from typing import Any

from rich.text import Text
from textual.events import Key

from console import header
from console.actor_page import ActorPage
from console.columns import plain
from console.dialogs import Help, offer_kick
from console.figures import clock, duration
from console.page import Connect, Page, key_hints
from console.timeline import Timeline
from console.views import VIEWS, Choice, Listing, Reading, fetch
from fanout.control.reports import Moment, Reloaded, Sort
from fanout.control.requests import LONGEST_RELOAD, Reload, Rollback

SORT_KEYS: dict[str, Sort] = {"m": "mailbox", "c": "cpu", "a": "age", "r": "messages", "b": "bytes"}
SHORTEST_WITH_VITALS = 12
STEP_KEYS = {"left": -1, "right": 1, "left_square_bracket": -30, "right_square_bracket": 30}


class Overview(Page):
    def __init__(self, connect: Connect) -> None:
        super().__init__(connect)
        self._choice, self._timeline = Choice(), Timeline()
        self._reading: Reading | None = None
        self._error = ""
        self._paused = self._typing = False
        self._offered: Reload | Rollback | None = None
        self._ids: list[str] = []
        self._row = self._top = 0
        self._chosen = ""
        """The cursor stays on this actor while the ranking changes under it."""

    def on_mount(self) -> None:
        self._feed = self.follow(
            lambda control: fetch(control, self._choice, self._timeline.latest_time), self._take
        )

    def on_unmount(self) -> None:
        self._feed.close()

    def lay_out(self, width: int, height: int) -> list[Text]:
        problem = [plain(f"Reconnecting: {self._error}", "bold red")] if self._error else []
        if self._reading is None:
            return problem
        now = self._timeline.rewound or self._reading.now
        past = self._timeline.leading_up(header.WIDEST_SPARK)
        title, state = header.totals(now, past, width), self._state(now)
        title.truncate(width - state.cell_len - 1, pad=True)
        vitals = header.workers(now, past, width, max(2, height // 5)) + header.handlers(now, width)
        lines = [
            Text(" ").join([title, state]),
            *(vitals if height >= SHORTEST_WITH_VITALS else []),
            *problem,
            *header.diagnosis(now, width)[: max(2, height // 4)],
            self._tabs(),
        ]
        listing = Listing(self._choice, now, self._reading)
        return lines + self._list(listing, width, max(1, height - len(lines) - 1))

    def footer(self) -> Text:
        if self._typing:
            return Text.assemble(("Filter: ", "bold cyan"), plain(self._choice.filter), "█")
        return key_hints(
            ("Enter", "open"),
            ("m c a r b", "rank"),
            ("/", "filter"),
            ("←", "rewind"),
            ("k", "kick"),
            ("?", "keys"),
            ("q", "quit"),
        )

    def on_key(self, key: Key) -> None:
        key.stop()
        key.prevent_default()
        self.notice = ""
        offered, self._offered = self._offered, None
        if offered is not None:
            if key.key == "y":
                self.notice = "Loading…"
                self.request(lambda it: it.ask(offered, Reloaded, LONGEST_RELOAD), self.show_notice)
        elif self._typing:
            self._type(key)
        elif movement := self.movement(key):
            self._row = max(0, min(self._row + movement, len(self._ids) - 1))
            self._chosen = self._ids[self._row] if self._ids else ""
        elif key.key in SORT_KEYS:
            self._choose(view="Actors", sort=SORT_KEYS[key.key])
        elif key.key in STEP_KEYS:
            self._timeline.step(STEP_KEYS[key.key])
            self._choose(view="Actors")
        else:
            self._command(key.key)
        self.redraw()

    def _command(self, key: str) -> None:
        id = self._ids[self._row] if self._ids else ""
        match key:
            case "1" | "2" | "3" | "4" | "tab":
                at = VIEWS.index(self._choice.view) + 1 if key == "tab" else int(key) - 1
                self._timeline.rewound = None
                self._choose(view=VIEWS[at % len(VIEWS)])
            case "enter" if id:
                self.app.push_screen(ActorPage(self.connect, id))
            case "k" if id:
                offer_kick(self, id)
            case "R":
                self._offered, self.notice = Reload(), "Reload the handlers and the config? (y)"
            case "B":
                self._offered, self.notice = Rollback(), "Roll the handlers back? (y)"
            case "slash":
                self._typing = True
            case "space":
                self._paused = not self._paused
            case "d":
                if not self._timeline.back_to_trouble():
                    self.notice = "There is no earlier diagnosis."
                self._choose(view="Actors")
            case "escape" if self._timeline.rewound:
                self._timeline.rewound = None
            case "escape":
                self._choose(filter="")
            case "question_mark":
                self.app.push_screen(Help(self.connect))
            case "q":
                self.app.exit()

    def _type(self, key: Key) -> None:
        words = self._choice.filter
        if key.key in ("enter", "escape"):
            self._typing = False
            words = words if key.key == "enter" else ""
        elif key.key == "backspace":
            words = words[:-1]
        elif key.is_printable:
            words += key.character or ""
        self._choose(filter=words)

    def _choose(self, **changes: Any) -> None:
        if (choice := replace(self._choice, **changes)) != self._choice:
            self._choice, self._row, self._chosen, self._paused = choice, 0, "", False
            self._feed.poke()

    def _take(self, result: Reading | Exception) -> None:
        if isinstance(result, Exception):
            self._error = str(result)
            return
        self._error = ""
        self._timeline.extend(result.history)
        if not self._paused:
            self._reading = result

    def _state(self, now: Moment) -> Text:
        if self._timeline.rewound is not None:
            ago = duration(self._timeline.latest_time - now.time + 1)
            return Text(f" {clock(now.time)}, {ago} ago ", "reverse magenta")
        if self._paused:
            return Text(f" {clock(now.time)} paused ", "reverse yellow")
        return Text(clock(now.time), "dim")

    def _tabs(self) -> Text:
        tabs = [
            Text(f" {number} {view} ", "reverse cyan" if view == self._choice.view else "dim")
            for number, view in enumerate(VIEWS, 1)
        ]
        words = self._choice.filter
        return Text(" ").join([*tabs, plain(f" filter: {words}" if words else "", "yellow")])

    def _list(self, listing: Listing, width: int, room: int) -> list[Text]:
        ids = self._ids = listing.ids
        if self._chosen and self._chosen in ids:
            self._row = ids.index(self._chosen)
        self._row = max(0, min(self._row, len(ids) - 1))
        self._top = max(min(self._top, self._row, len(ids) - room), self._row - room + 1, 0)
        lines = listing.lines(slice(self._top, self._top + room), width)
        if not ids:
            return [*lines, Text("None.", "dim")]
        at = 1 + self._row - self._top
        lines[at] = Text(lines[at].plain, "reverse")
        return lines
