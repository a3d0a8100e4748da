"""A handle on an actor, the same whether it runs in this process or another."""

import os
from typing import Any, Protocol

import pykka
from pykka.messages import _ActorStop

from actors.future import Future

THIS_NODE = os.getpid()
ASK_TIMEOUT = 5.0
STOP = _ActorStop()
node_labels: dict[int, str] = {}
"""What to print in place of a process id."""


class Reply(Protocol):
    """Takes the outcome of one message."""

    def set(self, value: Any = None) -> None: ...
    def fail(self, error: Exception) -> None: ...


class Inbox(Protocol):
    def is_open(self) -> bool: ...

    def post(self, message: Any, reply: Reply | None = None) -> bool:
        """Deliver, subject to the overflow rule."""

    def signal(self, message: Any, reply: Reply | None = None) -> None:
        """Deliver even when full. Only for what is bounded by its nature."""

    def add_watcher(self, watcher: Ref) -> None: ...
    def remove_watcher(self, watcher: Ref) -> None: ...


class Ref(pykka.ActorRef[Any]):
    """`node` is the process id. `id` is the actor's number there, or a registered name."""

    def __init__(self, node: int, id: int | str, inbox: Inbox) -> None:
        self.node, self.id, self.inbox = node, id, inbox

    def __str__(self) -> str:
        return f"{node_labels.get(self.node, self.node)}.{self.id}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ref) and self.id == other.id and self.node == other.node

    def __hash__(self) -> int:
        return hash((self.node, self.id))

    @property
    def is_local(self) -> bool:
        return self.node == THIS_NODE

    def is_alive(self) -> bool:
        """For an actor in another process: whether that process is linked."""
        return self.inbox.is_open()

    def tell(self, message: Any) -> bool:  # type: ignore[override]
        """Send without waiting, and never raise. False if the message was not taken."""
        return self.inbox.post(message)

    def ask(self, message: Any, *, block: bool = True, timeout: float | None = ASK_TIMEOUT) -> Any:
        """Return the handler's result, or with `block=False` a future of it.

        Raises ActorDeadError, MailboxFullError or Timeout.
        """
        future = Future()
        if isinstance(message, _ActorStop):
            self.inbox.signal(message, future)
        else:
            self.inbox.post(message, future)
        return future.get(timeout=timeout) if block else future
