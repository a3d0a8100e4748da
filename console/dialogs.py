"""The pages that ask or explain, and return to where they were opened."""

import textwrap

from rich.text import Text
from textual.events import Key

from console.columns import plain
from console.page import Connect, Page, key_hints
from fanout.control.reports import Details
from fanout.control.requests import Inspect, Kick
from fanout.text import printable

KEYS = (
    ("1 2 3 4, Tab", "Actors, streams, viewers, supervision tree and crashes"),
    ("↑ ↓ PgUp PgDn", "Choose a row"),
    ("Enter", "Open it: profile, stack, mailbox and state"),
    ("k", "Kick a client or stop a stream, after confirmation"),
    ("R  B", "Reload, or roll the handlers back, after confirmation"),
    ("m c a r b", "Rank by mailbox, CPU, mailbox age, message rate, bytes held"),
    ("/", "Filter by words in the id, kind, name or address"),
    ("Space", "Pause"),
    ("← →", "Rewind and advance by a second, up to ten minutes back"),
    ("[ ]", "The same by thirty seconds"),
    ("d", "Rewind to the previous diagnosis"),
    ("Esc", "Go back: to the present, to no filter, to the list"),
    ("q", "Quit"),
)
BLOCKS = {"y": 0, "1": 60, "2": 600, "3": 3600}
KICKABLE = ("stream", "publisher", "viewer", "connection")


class Help(Page):
    def lay_out(self, width: int, height: int) -> list[Text]:
        rows = [Text.assemble((f"  {keys:<15}", "bold cyan"), what) for keys, what in KEYS]
        note = "Rates are over the last second. A mailbox of batches counts frames."
        return [Text("Keys", "bold"), Text(), *rows, Text(), Text(note)]

    def footer(self) -> Text:
        return key_hints(("any key", "back"))

    def on_key(self, key: Key) -> None:
        key.stop()
        self.leave()


class ConfirmKick(Page):
    """Its result is the seconds to block for, or None."""

    def __init__(self, connect: Connect, details: Details) -> None:
        super().__init__(connect)
        self._actor = details.actor

    def lay_out(self, width: int, height: int) -> list[Text]:
        actor = self._actor
        if actor.kind == "stream":
            question = f"Stop {actor.title}, closing its publisher and all its viewers?"
        else:
            question = f"Close {actor.title}?"
        if actor.kind in ("stream", "publisher"):
            effect = f"Encoders reconnect at once. A block refuses all publishers of {actor.name}."
        else:
            effect = f"A block refuses all viewers from {actor.peer.rpartition(':')[0]}."
        return [
            *(plain(line, "bold red") for line in textwrap.wrap(printable(question), width)),
            *map(plain, textwrap.wrap(printable(effect), width)),
            Text(),
            key_hints(("  y", "Yes")),
            *(
                key_hints((f"  {key}", f"Yes, and block for {seconds // 60} min"))
                for key, seconds in BLOCKS.items()
                if seconds
            ),
        ]

    def footer(self) -> Text:
        return key_hints(("any other key", "cancel"))

    def on_key(self, key: Key) -> None:
        key.stop()
        self.leave(BLOCKS.get(key.key))


def offer_kick(page: Page, id: str) -> None:
    def kick(seconds: int | None) -> None:
        if seconds is not None:
            page.request(lambda control: control.ask(Kick(id, seconds), str), page.show_notice)

    def confirm(details: Details | Exception) -> None:
        if isinstance(details, Exception):
            page.show_notice(details)
        elif details.actor.kind in KICKABLE:
            page.app.push_screen(ConfirmKick(page.connect, details), kick)
        else:
            page.show_notice("Only clients and streams can be kicked.")

    page.request(lambda control: control.ask(Inspect(id), Details), confirm)
