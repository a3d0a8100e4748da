"""Does one control session's work on single actors, some of which takes a while."""

import contextlib
import itertools
import socket
from collections.abc import Callable
from time import monotonic

import gevent

from actors import Actor, Down, Ref, handles, registry
from actors.profiler import Profiler, waiting_stack
from actors.reloading import Reloadable
from fanout.address import get_client_network
from fanout.connection.connection import Connection
from fanout.connection.visitor import Visitor
from fanout.control.reports import Details, EraRow, Mail, Profile, ShellOutput, StackCount
from fanout.control.requests import Evaluate
from fanout.feed.messages import Dismiss
from fanout.http.connection import HttpConnection
from fanout.inspection.messages import Examine, Expel, Expelled, Refusal, TakeProfile
from fanout.inspection.ranking import Ranking
from fanout.inspection.shell import Shell
from fanout.inspection.stacks import counts_of, lines_of
from fanout.inspection.state import describe

GLIMPSE = 0.1
GLIMPSE_ABOVE_CPU = 5
STREAMS_SHOWN = 10


class Examiner(Actor):
    kind = "examiner"

    def __init__(
        self,
        session: Ref,
        ranking: Callable[[], Ranking],
        writing_shares: Callable[[], dict[str, float]],
    ) -> None:
        super().__init__()
        self._ranking, self._writing_shares, self._shell = ranking, writing_shares, Shell()
        self.monitor(session)

    def on_down(self, down: Down) -> None:
        self.exit()

    @handles(Evaluate)
    def _evaluate(self, request: Evaluate) -> ShellOutput:
        return self._shell.evaluate(request.line)

    @handles(Examine, TakeProfile, Expel)
    def _attend(self, request: Examine | TakeProfile | Expel) -> object:
        if (actor := registry.actors.get(request.number)) is None:
            return Refusal("there is no such actor: it may have ended")
        if isinstance(request, TakeProfile):
            samples, stacks = _sample(actor, request.seconds)
            return Profile(self._ranking().row(actor), request.seconds, samples, stacks)
        return self._examine(actor) if isinstance(request, Examine) else self._expel(actor, request)

    def _examine(self, actor: Actor) -> Details:
        row = self._ranking().row(actor)
        details = Details(row, "idle", [], describe(actor), _mail_of(actor))
        if isinstance(actor, Reloadable) and row.version:
            details.eras = [
                EraRow(era.version, era.seconds, 100 * era.cpu_seconds / era.seconds, era.errors)
                for era in filter(None, (actor.previous_era, actor.era()))
            ]
        if row.kind == "writer":
            shares = itertools.islice(self._writing_shares().items(), STREAMS_SHOWN)
            details.cpu_by_stream = {name: share * row.cpu for name, share in shares}
        if row.cpu >= GLIMPSE_ABOVE_CPU and actor is not self:
            # It cannot be running while we are, so catch it in the act.
            if stacks := _sample(actor, GLIMPSE)[1]:
                details.doing = "waiting" if stacks[0].waiting else "running"
                details.stack = stacks[0].stack
        elif stack := waiting_stack(actor):
            details.doing, details.stack = "waiting", lines_of(stack)
        return details

    def _expel(self, actor: Actor, request: Expel) -> Expelled | Refusal:
        row = self._ranking().row(actor)
        if actor.kind in ("stream", "publisher"):
            expelled = Expelled(row, "publish", actor.name)
        elif isinstance(actor, Visitor):
            expelled = Expelled(row, "play", get_client_network(actor.host))
        elif isinstance(actor, HttpConnection):
            expelled = Expelled(row, "play", get_client_network(actor.client_host))
        else:
            return Refusal(f"{row.id} is a {row.kind}: only clients and streams can be kicked")
        if not request.dry_run:
            _close(actor)
        return expelled


def _close(actor: Actor) -> None:
    if isinstance(actor, HttpConnection):
        actor.kill()
        return
    actor.mailbox.jump_queue(Dismiss("the operator said so"))
    if isinstance(actor, Connection):
        with contextlib.suppress(OSError):  # at once, as it may be waiting in a handler
            actor.socket.shutdown(socket.SHUT_RDWR)


def _sample(actor: Actor, seconds: float) -> tuple[int, list[StackCount]]:
    profiler = Profiler(actor)
    try:
        gevent.sleep(seconds)
    finally:
        profiler.stop()
    return profiler.samples, counts_of(profiler)


def _mail_of(actor: Actor) -> list[Mail]:
    """Messages are named by type alone, because their fields may hold secrets."""
    by_type: dict[type, Mail] = {}
    now = monotonic()
    for message, _, came_at, _ in actor.mailbox.letters:
        mail = by_type.setdefault(type(message), Mail(type(message).__name__, 0, 0, now - came_at))
        mail.count += 1
        mail.weight += getattr(message, "weight", 1)
    return list(by_type.values())
