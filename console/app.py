"""`fanout console`."""

import gc

from textual.app import App
from textual.binding import Binding

from console.overview import Overview
from console.page import Connect


class ConsoleApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("ctrl+c", "quit", priority=True)]  # noqa: RUF012

    def __init__(self, connect: Connect) -> None:
        super().__init__(ansi_color=True)  # the terminal's own colours
        self._connect = connect

    def on_mount(self) -> None:
        self.push_screen(Overview(self._connect))


def run(connect: Connect) -> int:
    gc.freeze()
    app = ConsoleApp(connect)
    app.run(mouse=False)  # so that the mouse selects text, as operators expect
    return app.return_code or 0
