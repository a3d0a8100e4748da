"""Waits for a moment at which all that a worker knows is in its actors, and none in their mail."""

import contextlib
from collections.abc import Iterator
from time import monotonic

import gevent

from actors import Actor, Readable, Writable, registry
from actors.deferral import defer_messages
from actors.scheduler import scheduler
from actors.triggers import Trigger
from fanout.connection.connection import Connection
from fanout.connection.publisher import Publisher
from fanout.connection.reception import Reception
from fanout.context.context import Context
from fanout.delivery.writer import Writer
from fanout.errors import UserError
from fanout.feed.follower import Follower
from fanout.http.connection import HttpConnection
from fanout.listener import Accept, Listener

MAY_WAIT = ("connection", "viewer", "http", "examiner")
"""A client's request that waits, as in a handler, is simply made again by the new code."""


@contextlib.contextmanager
def pause_client_input(context: Context) -> Iterator[None]:
    """No client is accepted, read or served its next request, so none can cause new work."""
    actor_types = (Listener, Reception, Connection, HttpConnection)
    with context.intake.paused(), defer_messages(actor_types, (Accept, Readable, Writable)):
        yield


def settle(timeout: float) -> None:
    """Raises UserError."""
    if (busy := wait_for_rest(timeout)) is not None:
        raise UserError(f"{busy} does not come to rest")


def wait_for_rest(timeout: float) -> Actor | None:
    """Returns one that is still busy, if the time runs out."""
    deadline = monotonic() + timeout
    while (busy := next(filter(_is_unsettled, registry.actors.values()), None)) is not None:
        while _is_unsettled(busy):
            if monotonic() > deadline:
                return busy
            gevent.sleep(0.001)
    return None


def _is_unsettled(actor: Actor) -> bool:
    if actor.mailbox.idle and actor.mailbox.is_open():
        if isinstance(actor, Follower):
            return not actor.is_settled
        return isinstance(actor, Writer) and not actor.is_settled
    if actor is scheduler.current or not actor.is_launched or not actor.mailbox.is_open():
        return False
    if actor.runner is not None:
        is_claiming = isinstance(actor, Publisher) and not actor.take
        return actor.kind not in MAY_WAIT and not is_claiming
    # What a timer or a socket has to say, it will say again. A link's bytes are counted.
    letters = actor.mailbox.letters
    return not all(
        isinstance(at, Trigger) or isinstance(mail, Readable) for mail, at, *_ in letters
    )
