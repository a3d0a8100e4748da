"""Which actors, names and links this process has."""

from collections import deque
from typing import TYPE_CHECKING, Any

from pykka import ActorDeadError

from actors.ref import THIS_NODE, Inbox, Ref, Reply
from actors.signals import Crash, Down

if TYPE_CHECKING:
    from actors.actor import Actor
    from actors.link import Link

actors: dict[int, Actor] = {}
names: dict[str, Actor] = {}
links: dict[int, Link] = {}
recent_crashes: deque[Crash] = deque(maxlen=20)


def named(name: str, node: int = THIS_NODE) -> Ref:
    """Whoever holds `name` on `node` when a message is sent, so it outlives restarts."""
    return Ref(node, name, Route(node, name))


def resolve(node: int, id: int | str) -> Ref:
    if node == THIS_NODE and isinstance(id, int) and id in actors:
        return actors[id].ref
    return Ref(node, id, Route(node, id))


class Route:
    """An inbox that is looked up at each use."""

    __slots__ = ("_id", "_node")

    def __init__(self, node: int, id: int | str) -> None:
        self._node, self._id = node, id

    def _find(self) -> Inbox | None:
        if self._node != THIS_NODE:
            link = links.get(self._node)
            return link.inbox_of(self._id) if link else None
        actor = names.get(self._id) if isinstance(self._id, str) else actors.get(self._id)
        return actor.mailbox if actor else None

    def is_open(self) -> bool:
        return self._find() is not None

    def post(self, message: Any, reply: Reply | None = None) -> bool:
        if inbox := self._find():
            return inbox.post(message, reply)
        self._bounce(reply)
        return False

    def signal(self, message: Any, reply: Reply | None = None) -> None:
        if inbox := self._find():
            inbox.signal(message, reply)
        else:
            self._bounce(reply)

    def add_watcher(self, watcher: Ref) -> None:
        if inbox := self._find():
            inbox.add_watcher(watcher)
        else:
            watcher.inbox.signal(Down(Ref(self._node, self._id, self)))

    def remove_watcher(self, watcher: Ref) -> None:
        if inbox := self._find():
            inbox.remove_watcher(watcher)

    def _bounce(self, reply: Reply | None) -> None:
        if reply is not None:
            reply.fail(ActorDeadError(f"there is no actor {self._node}.{self._id}"))
