"""This process's actors as rows, without visiting thousands of idle viewers."""

import heapq

from actors import Actor, registry
from actors.counters import backlog_of
from actors.meter import Sample
from actors.reloading import Reloadable
from fanout.connection.visitor import Visitor
from fanout.control.reports import ActorRow, Sort, actor_id, ranked
from fanout.inspection.viewers import VIEWERS, Backlog, backlogs, matching
from fanout.relay.relays import Relay

IN_TRANSIT = 0.05
"""A mailbox with nothing older counts as empty. Otherwise each passing tick would rank first."""


def bare_row(worker: int | None, actor: Actor) -> ActorRow:
    row = ActorRow(actor_id(worker, actor.id), actor.kind, actor.name, worker)
    row.peer = actor.address if isinstance(actor, Visitor) else ""
    row.peer = actor.status.peer if isinstance(actor, Relay) else row.peer
    row.version = actor.code.version if isinstance(actor, Reloadable) else 0
    return row


class Ranking:
    """Rates are those of the sample, and mailboxes are as they are now."""

    def __init__(self, worker: int | None, sample: Sample) -> None:
        self._worker, self._sample = worker, sample
        self.backlogs: dict[Actor, Backlog] = backlogs()

    def row(self, actor: Actor) -> ActorRow:
        row, seconds = bare_row(self._worker, actor), self._sample.seconds
        cpu, messages = self._sample.used.get(actor, (0.0, 0))
        row.cpu, row.messages, row.bytes = (
            100 * cpu / seconds,
            messages / seconds,
            actor.bytes_held(),
        )
        if (waiting := backlog_of(actor))[1] >= IN_TRANSIT:
            row.mailbox, row.mailbox_age = waiting
        if backlog := self.backlogs.get(actor):
            row.mailbox += backlog.frames
            row.mailbox_age = max(row.mailbox_age, backlog.age)
            row.bytes += backlog.size
        return row

    def top(self, sort: Sort, words: str, limit: int) -> list[ActorRow]:
        used, waiting = self._sample.used, self.backlogs
        notable: list[Actor] = []
        quiet: list[Visitor] = []
        for actor in registry.actors.values():
            if isinstance(actor, VIEWERS) and actor not in used and actor not in waiting:
                quiet.append(actor)
            else:
                notable.append(actor)
        rows = [row for row in map(self.row, notable) if not words or row.matches(words)]
        rows += map(self.row, matching(quiet, words)[:limit])
        return ranked(rows, sort)[:limit]

    def busiest(self, count: int) -> list[Actor]:
        """The first `count` by CPU, by their own mailbox and by their backlog in the Writer."""
        used, waiting = self._sample.used, self.backlogs
        with_mail = [actor for actor in used if actor.mailbox.letters]
        chosen = [
            *heapq.nlargest(count, used, key=used.__getitem__),
            *heapq.nlargest(count, with_mail, key=backlog_of),
            *heapq.nlargest(count, waiting, key=waiting.__getitem__),
        ]
        return [actor for actor in dict.fromkeys(chosen) if actor.id in registry.actors]
