"""Every actor's figures, read from outside so that a stuck actor shows too."""

from time import monotonic

from msgspec import Struct

from actors.actor import Actor


class Counters(Struct):
    id: int
    kind: str
    name: str
    mailbox: int
    """What waits. A message counts as its `weight` attribute, or as 1."""
    mailbox_age: float
    """Seconds that the oldest message has waited."""
    messages: int
    dropped: int
    cpu_seconds: float


def backlog_of(actor: Actor) -> tuple[int, float]:
    """`mailbox` and `mailbox_age` alone."""
    if not (letters := actor.mailbox.letters):
        return 0, 0.0
    counted = [(weight, at) for mail, _, at, _ in letters if (weight := getattr(mail, "weight", 1))]
    age = monotonic() - counted[0][1] if counted else 0.0
    return sum([weight for weight, _ in counted]), age


def counters_of(actor: Actor) -> Counters:
    return Counters(
        actor.id,
        actor.kind,
        actor.name,
        *backlog_of(actor),
        actor.messages_handled,
        actor.mailbox.dropped,
        actor.cpu_seconds,
    )
