"""Carries tells, asks and monitors to the actors of one other process."""

import _socket
import enum
import itertools
import logging
from typing import Any

from msgspec import Struct, msgpack
from pykka import ActorDeadError

from actors import registry
from actors.actor import Actor, handles
from actors.mailbox import MailboxFullError
from actors.pipe import Pipe
from actors.ref import STOP, THIS_NODE, Ref, Reply, node_labels
from actors.signals import Crash, Down
from actors.triggers import Readable, Writable
from actors.wire import Codec, Packed, RawSocket

log = logging.getLogger("actors")
UNSENT_LIMIT = 64 << 20
"""With this much unread by the peer, `tell` and `ask` are refused."""


class Verb(enum.IntEnum):
    POST = 0
    STOP = 1
    ANSWER = 2
    DEAD = 3
    FULL = 4
    WATCH = 5
    UNWATCH = 6
    DOWN = 7
    MEET = 8
    MEET_AGAIN = 9


class Record(Struct, array_like=True, gc=False):
    verb: Verb
    actor: int | str
    ticket: int
    """Pairs an ask with its answer; 0 for a tell."""
    value: Packed


class Meet(Struct):
    node: int
    socket: RawSocket


def introduce(first: int, second: int) -> None:
    """Link two processes that are both linked to this one, ahead of any later message."""
    first_end, second_end = _socket.socketpair()
    registry.links[first].send(Verb.MEET, value=Meet(second, first_end))
    registry.links[second].send(Verb.MEET, value=Meet(first, second_end))


class Link(Actor):
    """Start one on each end of a Unix socket pair. It ends when either process does."""

    kind = "link"
    is_urgent = True

    def __init__(self, node: int, sock: RawSocket, introducer: Link | None = None) -> None:
        super().__init__(f"to {node_labels.get(node, node)}")
        self._node, self._introducer = node, introducer
        self.in_flight = 0
        """Records sent less records received. Both ends add up to what is on its way."""
        self._codec = Codec()
        self.pipe = Pipe(sock, self._codec.arrived_sockets)
        self._decoder = msgpack.Decoder(Record)
        self._tickets = itertools.count(1)
        self._asks: dict[int, Reply] = {}
        self._watchers: dict[int | str, set[Ref]] = {}
        self._readable = self.when_readable(sock.fileno(), Readable())
        self._writable = self.when_writable(sock.fileno(), Writable())
        self._readable.arm()
        registry.links[node] = self

    def inbox_of(self, actor: int | str) -> RemoteInbox:
        return RemoteInbox(self, actor)

    def send(self, verb: Verb, actor: int | str = 0, value: Any = None, ticket: int = 0) -> None:
        """Everything sent before the link next runs goes out in one write."""
        if not self.mailbox.is_open():
            return
        packed, sockets = self._codec.pack(value)
        if not self.pipe.unsent:
            self.mailbox.signal(Writable())
        self.in_flight += 1
        self.pipe.queue(msgpack.encode(Record(verb, actor, ticket, packed)), sockets)

    def request(self, verb: Verb, actor: int | str, value: Any, reply: Reply | None) -> None:
        ticket = 0 if reply is None else next(self._tickets)
        self.send(verb, actor, value, ticket)
        if reply is not None:
            self._asks[ticket] = reply

    def watch(self, actor: int | str, watcher: Ref) -> None:
        if actor not in self._watchers:
            self.send(Verb.WATCH, actor)
        self._watchers.setdefault(actor, set()).add(watcher)

    def unwatch(self, actor: int | str, watcher: Ref) -> None:
        if watchers := self._watchers.get(actor):
            watchers.discard(watcher)
            if not watchers:
                del self._watchers[actor]
                self.send(Verb.UNWATCH, actor)

    def bytes_held(self) -> int:
        return len(self.pipe.unsent)

    def on_down(self, down: Down) -> None:
        self.send(Verb.DOWN, down.ref.id, down.crash)

    def on_failure(self, *_: Any) -> None:
        if self._introducer is not None:
            self._introducer.send(Verb.MEET_AGAIN, self._node)

    def on_stop(self) -> None:
        if registry.links.get(self._node) is self:
            del registry.links[self._node]
        self.pipe.close()
        cause = f"the link to process {self._node} is lost"
        for reply in self._asks.values():
            reply.fail(ActorDeadError(cause))
        for actor in list(self._watchers):
            self._tell_watchers(actor, Crash(f"<{self._node}.{actor}>", "its link", cause))

    @handles(Writable)
    def _flush(self, _: Writable) -> None:
        try:
            if not self.pipe.flush():
                self._writable.arm()
        except ConnectionError:
            self.pipe.unsent.clear()  # reading ends the link, after what the peer sent last

    @handles(Readable)
    def _read(self, readable: Readable) -> None:
        try:
            for record in self.pipe.read():
                self.in_flight -= 1
                self._dispatch(self._decoder.decode(record))
        except ConnectionError:
            self.exit()
            return
        if self.pipe.may_have_more:
            self.mailbox.signal(readable)  # a busy process polls too seldom for one read each time
        else:
            self._readable.arm()

    def _dispatch(self, record: Record) -> None:
        verb, actor, ticket = record.verb, record.actor, record.ticket
        try:
            value = self._codec.unpack(record.value)
        except (LookupError, ValueError) as error:
            value = f"process {THIS_NODE} cannot read a {record.value.type}: {error}"
            log.error("%s", value)
            if verb is Verb.ANSWER:
                self._asks.pop(ticket).fail(ActorDeadError(value))
            elif ticket:
                self.send(Verb.DEAD, value=value, ticket=ticket)
            return
        reply = RemoteReply(self, ticket) if ticket else None
        match verb:
            case Verb.POST:
                registry.Route(THIS_NODE, actor).post(value, reply)
            case Verb.STOP:
                registry.Route(THIS_NODE, actor).signal(STOP, reply)
            case Verb.ANSWER:
                self._asks.pop(ticket).set(value)
            case Verb.DEAD:
                self._asks.pop(ticket).fail(ActorDeadError(value))
            case Verb.FULL:
                self._asks.pop(ticket).fail(MailboxFullError(value))
            case Verb.WATCH:
                self.monitor(registry.resolve(THIS_NODE, actor))
            case Verb.UNWATCH:
                self.demonitor(registry.resolve(THIS_NODE, actor))
            case Verb.DOWN:
                self._tell_watchers(actor, value)
            case Verb.MEET:
                Link.start(value.node, value.socket, self)
            case Verb.MEET_AGAIN if actor in registry.links:
                introduce(self._node, int(actor))

    def _tell_watchers(self, actor: int | str, crash: Crash | None) -> None:
        down = Down(registry.resolve(self._node, actor), crash)
        for watcher in self._watchers.pop(actor, ()):
            watcher.inbox.signal(down)


class RemoteInbox:
    __slots__ = ("_actor", "_link")

    def __init__(self, link: Link, actor: int | str) -> None:
        self._link, self._actor = link, actor

    def is_open(self) -> bool:
        return self._link.mailbox.is_open()

    def post(self, message: Any, reply: Reply | None = None) -> bool:
        if len(self._link.pipe.unsent) < UNSENT_LIMIT:
            self._link.request(Verb.POST, self._actor, message, reply)
            return True
        self._link.mailbox.dropped += 1
        if reply is not None:
            reply.fail(MailboxFullError(f"{self._link} is full"))
        return False

    def signal(self, message: Any, reply: Reply | None = None) -> None:
        """A stop is the only signal that one process sends to another's actor."""
        self._link.request(Verb.STOP, self._actor, None, reply)

    def add_watcher(self, watcher: Ref) -> None:
        self._link.watch(self._actor, watcher)

    def remove_watcher(self, watcher: Ref) -> None:
        self._link.unwatch(self._actor, watcher)


class RemoteReply:
    __slots__ = ("_link", "_ticket")

    def __init__(self, link: Link, ticket: int) -> None:
        self._link, self._ticket = link, ticket

    def set(self, value: Any = None) -> None:
        self._link.send(Verb.ANSWER, value=value, ticket=self._ticket)

    def fail(self, error: Exception) -> None:
        verb = Verb.FULL if isinstance(error, MailboxFullError) else Verb.DEAD
        self._link.send(verb, value=str(error), ticket=self._ticket)
