"""One control session's way to the process that a request is about."""

from time import monotonic
from typing import Any

import gevent

from actors import Ref, named
from actors.ref import ASK_TIMEOUT, THIS_NODE
from fanout.control.reports import MASTER
from fanout.errors import UserError
from fanout.inspection.messages import Attend, Refusal
from fanout.master.gathering import gather_streams
from fanout.master.server import Server
from fanout.text import without_queries

ALL_CLEAR_TIMEOUT = 0.5
"""A worker that has just come free answers before its report says so."""


class Asker:
    def __init__(self, server: Server, session: Ref) -> None:
        self.server, self._session = server, session
        self._examiners: dict[int, Ref] = {}

    def locate(self, id: str) -> tuple[int | None, int]:
        """The worker and the actor's number there. A stream may be given by its name."""
        worker, _, number = id.partition(".")
        if number.isdecimal() and (worker == MASTER or worker.isdecimal()):
            return None if worker == MASTER else int(worker), int(number)
        for stream in gather_streams(self.server):
            if stream.name == id:
                return self.locate(stream.id)
        raise UserError("that is neither an actor's id nor a stream's name: see `fanout top`")

    def node_of(self, worker: int | None) -> int:
        deadline = monotonic() + ALL_CLEAR_TIMEOUT
        while self.server.journal.stuck(worker):
            if monotonic() > deadline:
                raise UserError(f"worker {worker} is stuck: `fanout top` says where")
            gevent.sleep(ALL_CLEAR_TIMEOUT / 10)
        if worker is not None and worker not in self.server.workers:
            raise UserError(f"there is no worker {worker}")
        return THIS_NODE if worker is None else self.server.workers[worker]

    def ask(self, worker: int | None, message: Any, takes: float = 0) -> Any:
        """Ask the session's own examiner there, so that a long job holds up no other session."""
        node = self.node_of(worker)
        if node not in self._examiners:
            self._examiners[node] = named("probe", node).ask(Attend(self._session))
        return unless_refused(self._examiners[node].ask(message, timeout=ASK_TIMEOUT + takes))


def unless_refused(answer: Any) -> Any:
    if isinstance(answer, Refusal):
        raise UserError(without_queries(answer.reason))
    return answer
