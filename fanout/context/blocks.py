"""The clients that the operator has blocked, and until when."""

import math
import time
from typing import Literal

from msgspec import Struct

from fanout.address import get_client_network
from fanout.errors import PeerError

type Action = Literal["publish", "play"]


class Blocks(Struct):
    """Expiry times in Unix time, which stays valid across a reboot."""

    publish: dict[str, float] = {}
    """By stream name."""
    play: dict[str, float] = {}
    """By the viewer's network, as `get_client_network` gives it."""

    def get_table(self, action: Action) -> dict[str, float]:
        return self.play if action == "play" else self.publish

    def remove_expired(self) -> None:
        now = time.time()
        self.publish = {name: expiry for name, expiry in self.publish.items() if expiry > now}
        self.play = {network: expiry for network, expiry in self.play.items() if expiry > now}

    def check(self, action: Action, subject: str) -> None:
        """`subject` is a stream name, or for "play" an IP address. Raises PeerError."""
        if not (table := self.get_table(action)):
            return
        expiry = table.get(get_client_network(subject) if action == "play" else subject, 0)
        if (left := expiry - time.time()) > 0:
            span = f"{math.ceil(left)} s" if left < 60 else f"{math.ceil(left / 60)} min"
            raise PeerError(f"the operator has blocked this for about {span}")
