"""A screen that is a list of lines, which is the cheapest thing for Textual to draw."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from rich.text import Text
from textual.events import Key
from textual.message import Message
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from console.feed import Feed, Job, run_once
from fanout.control.client import Control
from fanout.text import printable

Connect = Callable[[], Control]


class Arrived(Message, bubble=False):
    """Brings a thread's result to the screen."""

    def __init__(self, take: Callable[[Any], None], result: Any) -> None:
        super().__init__()
        self.take, self.result = take, result


class Lines(Widget):
    DEFAULT_CSS = "Lines { height: 100%; }"
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Text] = []

    def render_line(self, y: int) -> Strip:
        text, width = self.lines[y] if y < len(self.lines) else Text(), self.size.width
        line = Text.assemble(text, " " * (width - text.cell_len), style=text.style)
        line.truncate(width, overflow="ellipsis")
        line.stylize_before(text.style)
        return Strip(line.render(self.app.console), width).apply_style(self.rich_style)


class Page(Screen[Any]):
    def __init__(self, connect: Connect) -> None:
        super().__init__()
        self.connect, self._lines = connect, Lines()
        self.notice = ""
        """Shown in place of the keys until the next one is pressed."""

    def lay_out(self, width: int, height: int) -> list[Text]:
        """All that is above the footer."""
        raise NotImplementedError

    def footer(self) -> Text:
        raise NotImplementedError

    def compose(self) -> Iterator[Widget]:
        yield self._lines

    def redraw(self) -> None:
        width, height = self.app.size
        notice = textwrap.wrap(printable(self.notice), width)[: height // 3]
        bottom = [Text(line, "bold yellow") for line in notice] or [self.footer()]
        room = height - len(bottom)
        lines = self.lay_out(width, room)[:room]
        self._lines.lines = [*lines, *[Text()] * (room - len(lines)), *bottom]
        self._lines.refresh()

    def follow(self, job: Job, take: Callable[[Any], None]) -> Feed:
        return Feed(self.connect, job, lambda result: self.post_message(Arrived(take, result)))

    def request(self, job: Job, take: Callable[[Any], None]) -> None:
        run_once(self.connect, job, lambda result: self.post_message(Arrived(take, result)))

    def leave(self, result: Any = None) -> None:
        if self.app.screen is self:  # several keys may have come for it at once
            self.dismiss(result)

    def movement(self, key: Key) -> int:
        """By how many lines this key moves."""
        page = self.app.size.height // 2
        return {"up": -1, "down": 1, "pageup": -page, "pagedown": page}.get(key.key, 0)

    def show_notice(self, result: object) -> None:
        self.notice = str(result)

    def on_arrived(self, arrived: Arrived) -> None:
        arrived.take(arrived.result)
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()


def key_hints(*hints: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, "bold cyan"), f" {what}") for key, what in hints)
