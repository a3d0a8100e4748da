"""Postpones some types of message for whole classes of actors, at no cost while it is unused."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from actors.actor import Actor


@contextlib.contextmanager
def defer_messages(
    actor_types: Iterable[type[Actor]], message_types: Collection[type]
) -> Iterator[None]:
    """These messages, subclasses included, are handled only after the block has ended.

    It is for messages that expect no response, such as those of socket watches.
    """
    deferred: list[tuple[Actor, Any]] = []

    def defer_message(actor: Actor, message: Any) -> None:
        deferred.append((actor, message))

    originals = {one: one._handlers for one in _find_subclasses(actor_types)}
    for actor_type, handlers in originals.items():
        matching = [one for one in handlers if issubclass(one, tuple(message_types))]
        actor_type._handlers = handlers | dict.fromkeys(matching, defer_message)
    try:
        yield
    finally:
        for actor_type, handlers in originals.items():
            actor_type._handlers = handlers
        for actor, message in deferred:
            actor.mailbox.signal(message)


def _find_subclasses(actor_types: Iterable[type[Actor]]) -> Iterator[type[Actor]]:
    for actor_type in actor_types:
        yield actor_type
        yield from _find_subclasses(actor_type.__subclasses__())
