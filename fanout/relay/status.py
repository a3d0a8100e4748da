"""How a relay is doing, and how long it waits before it tries again."""

import logging
import random
from dataclasses import dataclass
from time import monotonic

from fanout.control.reports import RelayState
from fanout.text import without_queries

log = logging.getLogger("fanout")
FIRST_WAIT, LONGEST_WAIT = 0.25, 8.0
STEADY_AFTER = 10.0
LONGEST_ERROR = 200


@dataclass(slots=True)
class Status:
    role: str
    stream: str
    peer: str
    state: RelayState = "connecting"
    error: str = ""
    """The last one, which stays after it has recovered."""
    failures: int = 0
    _up_since: float = 0.0
    _failed_peer: str = ""

    @property
    def placed_error(self) -> str:
        """With the peer that it came from, if another has been dialled since."""
        is_anothers = self.error and self._failed_peer != self.peer
        return f"{self._failed_peer}: {self.error}" if is_anothers else self.error

    def succeed(self) -> None:
        self.state, self._up_since = "up", monotonic()
        log.info("%s of %s is up: %s", self.role, self.stream, self.peer)

    def fail(self, error: str) -> float:
        """Returns the seconds to wait, with a spread so that many do not return at once."""
        if self.state == "up" and monotonic() > self._up_since + STEADY_AFTER:
            self.failures = 0
        error = without_queries(error)[:LONGEST_ERROR]
        if error != self.error or not self.failures:
            log.warning("%s of %s failed: %s: %s", self.role, self.stream, self.peer, error)
        self.state, self.error, self.failures = "failing", error, self.failures + 1
        self._failed_peer = self.peer
        return min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(self.failures, 10)) * random.uniform(0.5, 1)
