"""Timers and socket readiness, delivered as messages."""

from typing import Any

import gevent

from actors.mailbox import Mailbox

READ, WRITE = 1, 2


class Readable:
    """A ready-made message for a socket watch."""


class Writable:
    """Likewise."""


class Trigger:
    """Posts one message per `arm`, so a slow actor never has two of it waiting."""

    __slots__ = ("_fired", "_mailbox", "_message", "_owned", "_watcher")

    def __init__(self, watcher: Any, message: Any, mailbox: Mailbox, owned: set[Trigger]) -> None:
        self._watcher, self._message, self._mailbox, self._owned = watcher, message, mailbox, owned
        self._fired = False

    def arm(self) -> None:
        if not self._fired and not self._watcher.active:
            self._owned.add(self)
            self._start()

    def cancel(self) -> None:
        """The message will not be handled, even if it is already in the mailbox."""
        self._watcher.stop()
        self._owned.discard(self)
        if self._fired:
            self._fired = False
            self._mailbox.withdraw(self)

    def set(self, value: Any = None) -> None:
        """The message has been handled."""

    def fail(self, error: Exception) -> None:
        """The owner has ended, and has cancelled its triggers."""

    def take(self) -> None:
        """The message has left the mailbox."""
        self._fired = False
        self._owned.discard(self)

    def _start(self) -> None:
        self._watcher.start(self._fire)

    def _fire(self) -> None:
        self._watcher.stop()
        self._fired = True
        self._mailbox.signal(self._message, self)


class SocketWatch(Trigger):
    """Cancel it before its socket is closed or sent away."""

    __slots__ = ()

    def __init__(
        self, fd: int, events: int, message: Any, mailbox: Mailbox, owned: set[Trigger]
    ) -> None:
        super().__init__(gevent.get_hub().loop.io(fd, events), message, mailbox, owned)


class Timer(Trigger):
    """`arm` starts it again, for its whole time."""

    __slots__ = ("_repeats",)

    def __init__(
        self, seconds: float, repeats: bool, message: Any, mailbox: Mailbox, owned: set[Trigger]
    ) -> None:
        watcher = gevent.get_hub().loop.timer(seconds, max(seconds, 1e-9))
        super().__init__(watcher, message, mailbox, owned)
        self._repeats = repeats
        self.arm()

    def take(self) -> None:
        super().take()
        if self._repeats:
            self._owned.add(self)
            self._watcher.again(self._fire, update=True)

    def _start(self) -> None:
        # The loop's clock is as old as the last poll, which would make the timer fire early.
        self._watcher.again(self._fire, update=True)
