"""An actor's bounded queue of messages."""

import enum
from collections import deque
from time import monotonic
from typing import Any

from pykka import ActorDeadError

from actors.ref import Ref, Reply
from actors.scheduler import Runnable, scheduler
from actors.signals import Down


class MailboxFullError(Exception):
    """The actor has too much waiting to take this message."""


class Overflow(enum.Enum):
    REFUSE = "refuse"
    """The new message is not taken: `tell` returns False and `ask` raises."""
    DROP_OLDEST = "drop oldest"
    """The oldest message makes room. If it was an `ask`, that raises."""


Letter = tuple[Any, Reply | None, float, bool]
"""The message, who takes its outcome, when it came, and whether it is a signal."""


class Mailbox:
    __slots__ = ("_end", "dropped", "idle", "letters", "limit", "overflow", "owner", "watchers")

    def __init__(self, owner: Runnable, limit: int, overflow: Overflow) -> None:
        self.owner, self.limit, self.overflow = owner, limit, overflow
        self.letters: deque[Letter] = deque()
        self.watchers: set[Ref] = set()
        self.dropped = 0
        self.idle = False
        """Whether the next message has to wake the owner."""
        self._end: Down | None = None

    def is_open(self) -> bool:
        return self._end is None

    def is_busy(self) -> bool:
        """Whether the owner has mail or is inside a handler."""
        return not self.idle and self._end is None

    def post(self, message: Any, reply: Reply | None = None) -> bool:
        if len(self.letters) >= self.limit and not self._make_room():
            self._bounce(reply)
            return False
        self.letters.append((message, reply, monotonic(), False))
        if self.idle:
            self.idle = False
            scheduler.wake(self.owner)
        return True

    def signal(self, message: Any, reply: Reply | None = None) -> None:
        if self._end is not None:
            self._bounce(reply)
            return
        self.letters.append((message, reply, monotonic(), True))
        if self.idle:
            self.idle = False
            scheduler.wake(self.owner)

    def jump_queue(self, message: Any, reply: Reply | None = None) -> None:
        """A signal that is handled next, ahead of all that waits."""
        self.signal(message, reply)
        if self._end is None:
            self.letters.rotate()

    def withdraw(self, reply: Reply) -> None:
        """Take back the waiting message whose outcome would go to `reply`."""
        for index, letter in enumerate(self.letters):
            if letter[1] is reply:
                del self.letters[index]
                return

    def add_watcher(self, watcher: Ref) -> None:
        if self._end is None:
            self.watchers.add(watcher)
        else:
            watcher.inbox.signal(self._end)

    def remove_watcher(self, watcher: Ref) -> None:
        self.watchers.discard(watcher)

    def close(self, end: Down) -> None:
        self._end, self.limit = end, 0
        del self.owner
        while self.letters:
            self._bounce(self.letters.popleft()[1])
        while self.watchers:
            self.watchers.pop().inbox.signal(end)

    def _make_room(self) -> bool:
        self.dropped += 1
        if self.overflow is Overflow.DROP_OLDEST:
            for index, (_, reply, _, is_signal) in enumerate(self.letters):
                if not is_signal:
                    del self.letters[index]
                    self._bounce(reply)
                    return True
        return False

    def _bounce(self, reply: Reply | None) -> None:
        if reply is None:
            return
        if self._end is None:
            reply.fail(MailboxFullError(f"the mailbox of {self.owner} is full"))
        else:
            reply.fail(ActorDeadError(str(self._end.crash or f"actor {self._end.ref} has stopped")))
