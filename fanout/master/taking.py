"""The new master's part in an upgrade."""

import contextlib
import itertools
import os
import socket
from collections import deque
from pathlib import Path
from time import monotonic
from typing import Any

import gevent.util

from actors import ASK_ERRORS, RawSocket, Ref, named
from actors.actor import set_id_source
from fanout.board import Board
from fanout.config import resolve_config_file
from fanout.errors import UserError
from fanout.feed.directory import RegisterAll
from fanout.master.control_socket import ControlSocket
from fanout.master.ports import Port
from fanout.master.releases import KEPT_VERSIONS, Releases
from fanout.master.server import Server
from fanout.upgrade import state
from fanout.upgrade.hatch import Hatch
from fanout.upgrade.sessions import check_session_results, check_session_schema
from fanout.worker.boot import Connect, Inherit


def server_from(estate: state.Estate, root: socket.socket) -> tuple[Server, Releases]:
    """Raises UserError."""
    check_session_schema(estate.session_schema)
    settings, ports = estate.settings, estate.ports
    server = Server(
        settings,
        Port("rtmp", ports["rtmp"]),
        Port("http", ports["http"]),
        Port("admin", ports["admin"]) if "admin" in ports else None,
        ControlSocket(estate.control, estate.control_path),
        root,
        Board.create(settings.workers, estate.salt),
        resolve_config_file(estate.flags),
        set(map(Path, estate.files)),
        estate.stamps,
        is_on_standby=True,
    )
    set_id_source(itertools.count(estate.first_actor_id))
    server.board.set_last_actor_id(estate.first_actor_id - 1)
    if server.needs_keys:
        server.keys.file.read()  # from here on, a missing file is an error
    if server.needs_api_token:
        server.api_token.load_token()
    server.rtmp.widen(settings.workers)
    server.http.widen(settings.workers)
    server.journal.history.extend(estate.history)
    server.journal.crashes.extend(estate.crashes)
    server.journal.versions.extend(estate.versions)
    earlier = deque(estate.earlier, KEPT_VERSIONS)
    return server, Releases(
        estate.source, estate.newest_version, earlier, estate.probation_ends, estate.overrides
    )


def take_over(server: Server, predecessor: Hatch) -> None:
    """Once the workers are ready. Raises UserError, and what a hatch does."""
    workers = dict(server.workers)
    heirs = [named("heir", workers[number]) for number in sorted(workers)]
    pairs = [Hatch.pair() for _ in heirs]
    predecessor.send(state.Progress(docks=[theirs for _, theirs in pairs]))
    for _, theirs in pairs:
        theirs.close()
    belongings: state.Belongings = predecessor.receive(state.Belongings)
    _settle_in(server, belongings)
    with contextlib.closing(belongings.progress_socket) as progress_socket:
        copies = [RawSocket(fileno=os.dup(progress_socket.fileno())) for _ in pairs]
    orders = [
        Inherit(dock.socket, belongings.senders, copy)
        for (dock, _), copy in zip(pairs, copies, strict=True)
    ]
    for feeds in _ask_all(heirs, orders):
        named("directory").ask(RegisterAll(feeds.by_name))
    results = _ask_all(heirs, [Connect()] * len(heirs))
    check_session_results(results)
    if server.workers != workers:
        raise UserError("a worker died while it waited for the others")
    predecessor.send(state.Progress())
    go = predecessor.receive(state.Go)
    server.is_on_standby, server.taken_over_at = False, monotonic()
    for port in server.ports:
        port.listen()
    with contextlib.suppress(UserError):  # from here on, a failure costs only its worker
        _ask_all(heirs, [go] * len(heirs))
    for heir in heirs:
        heir.stop(block=False)
    closed_sessions = sum(len(result.failures) for result in results)
    with contextlib.suppress(OSError):
        predecessor.send(state.Progress(closed_sessions=closed_sessions))


def _settle_in(server: Server, belongings: state.Belongings) -> None:
    journal = server.journal
    server.overrides.current = belongings.overrides
    server.board.drain[0], journal.is_draining = belongings.drain, bool(belongings.drain)
    journal.bytes_sent, journal.skips, journal.crash_count = belongings.totals
    server.overrides.send_to_workers(server.workers.values())


def _ask_all(heirs: list[Ref], orders: list[Any]) -> list[Any]:
    """It raises at the first failure, since the others may wait for ever because of it."""
    asks = [
        gevent.spawn(gevent.util.wrap_errors(ASK_ERRORS, heir.ask), order, timeout=None)
        for heir, order in zip(heirs, orders, strict=True)
    ]
    for ask in gevent.iwait(asks):
        if isinstance(answer := ask.get(), Exception):
            raise UserError(str(answer))
    return [ask.get() for ask in asks]
