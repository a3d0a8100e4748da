"""One actor, kept up to date."""

from rich.text import Text
from textual.events import Key

from console import details
from console.columns import plain
from console.dialogs import Help, offer_kick
from console.page import Connect, Page, key_hints
from fanout.control.reports import Details, Profile
from fanout.control.requests import Inspect, Sample


class ActorPage(Page):
    def __init__(self, connect: Connect, id: str) -> None:
        super().__init__(connect)
        self._actor_id = id
        self._details: Details | None = None
        self._error = ""
        self._profile: list[Text] = []
        self._top = 0

    def on_mount(self) -> None:
        request = Inspect(self._actor_id)
        self._feed = self.follow(lambda control: control.ask(request, Details), self._take_details)
        self._start_profile()

    def on_unmount(self) -> None:
        self._feed.close()

    def lay_out(self, width: int, height: int) -> list[Text]:
        lines = [plain(self._error, "bold red")] if self._error else []
        if self._details is not None:
            lines += details.actor_lines(self._details, self._profile)
        self._top = max(0, min(self._top, len(lines) - height))
        return lines[self._top :]

    def footer(self) -> Text:
        return key_hints(("Esc", "back"), ("↑↓", "scroll"), ("p", "profile again"), ("k", "kick"))

    def on_key(self, key: Key) -> None:
        key.stop()
        self.notice = ""
        self._top += self.movement(key)
        match key.key:
            case "escape" | "enter" | "q":
                self.leave()
            case "p":
                self._start_profile()
            case "k":
                offer_kick(self, self._actor_id)
            case "question_mark":
                self.app.push_screen(Help(self.connect))
        self.redraw()

    def _take_details(self, result: Details | Exception) -> None:
        if isinstance(result, Exception):
            self._error = str(result)
        else:
            self._details, self._error = result, ""

    def _start_profile(self) -> None:
        request = Sample(self._actor_id)
        self._profile, self._top = [Text(f"Sampling for {request.seconds:g} s…")], 0
        self.request(
            lambda control: control.ask(request, Profile, request.seconds), self._take_profile
        )

    def _take_profile(self, result: Profile | Exception) -> None:
        if isinstance(result, Exception):
            self._profile = [plain(str(result), "red")]
        else:
            self._profile = list(details.profile_lines(result))
