"""Puts one question to every process, and does without those that are slow to answer."""

import contextlib
from time import monotonic
from typing import Any

from actors import ASK_ERRORS, named
from actors.ref import THIS_NODE
from fanout.control.reports import StreamRow
from fanout.control.requests import Request, Streams
from fanout.master.server import Server

PATIENCE = 0.5


def gather(server: Server, request: Request) -> dict[int | None, Any]:
    """Each probe's answer, by worker."""
    futures = {
        worker: named("probe", node).ask(request, block=False)
        for worker, node in [(None, THIS_NODE), *sorted(server.workers.items())]
        if not server.journal.stuck(worker)
    }
    answers, deadline = {}, monotonic() + PATIENCE
    for worker, future in futures.items():
        with contextlib.suppress(*ASK_ERRORS):
            answers[worker] = future.get(timeout=max(0, deadline - monotonic()))
    return answers


def gather_streams(server: Server) -> list[StreamRow]:
    rows = [row for rows in gather(server, Streams()).values() for row in rows.streams]
    return sorted(rows, key=lambda row: (-row.viewers, row.name))
