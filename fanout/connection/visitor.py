"""What the actor of every client has, with a socket or without."""

import functools
import logging

from actors import handles
from actors.reloading import Reloadable
from fanout.address import host_of
from fanout.context.context import Context
from fanout.feed.messages import Dismiss
from fanout.handlers.hooks import Hooks

log = logging.getLogger("fanout")


class Visitor(Reloadable[Hooks]):
    protocol = "rtmp"

    def __init__(self, context: Context, address: str, name: str) -> None:
        super().__init__(context.hooks, name)
        self.context, self.address, self.host = context, address, host_of(address)

    @functools.cached_property
    def search_text(self) -> str:
        """Kept, since the console's filter goes through every client every second."""
        return f"{self.ref} {self.kind} {self.name} {self.address}".casefold()

    @handles(Dismiss)
    def _dismiss(self, message: Dismiss) -> None:
        log.warning("closed a %s: %s", self.kind, message.reason, extra={"peer": self.address})
        self.exit()
