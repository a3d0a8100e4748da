"""The old master's part in an upgrade. Until it says `Go`, any failure leaves it serving."""

import contextlib
import os
import signal
import socket
from collections.abc import Iterator
from time import monotonic
from typing import Any

import gevent
import msgspec

from actors import RawSocket, named
from actors.actor import allocate_id
from fanout import linux, root
from fanout.board import Column
from fanout.control.reports import Upgraded
from fanout.errors import UserError
from fanout.master.releases import Releases
from fanout.master.server import Server
from fanout.process import spawn_module
from fanout.threads import off_loop
from fanout.upgrade import state
from fanout.upgrade.hatch import Hatch
from fanout.upgrade.porter import Export, Freeze, Frozen
from fanout.upgrade.progress import require_progress
from fanout.upgrade.schema import describe_types

START_TIMEOUT = 30.0
STILL_TIMEOUT, STILL_PER_CLIENT = 4.0, 0.0005
"""The upgrade fails when no worker has reported progress for this long."""
MAX_PAUSE = 20.0
"""It also fails when the video has been paused this long, plus STILL_PER_CLIENT for each client."""
ACTOR_ID_MARGIN = 1_000_000
"""More actors than an old process can start within START_TIMEOUT."""
REST_TIMEOUT = 1.5


def hand_over(server: Server, flags: dict[str, Any], releases: Releases, workers: int) -> Upgraded:
    """Raises UserError. If it returns, this master has nothing left but to end."""
    for file in (server.keys.file, server.api_token.file):
        off_loop(file.check_exists)
    _check_installed_code()
    with _successor(server) as successor, contextlib.ExitStack() as thaw:
        with _step("starting", START_TIMEOUT):
            successor.send(_estate(server, flags, releases, workers))
            docks = _progress(successor).docks
        for dock in docks:
            thaw.callback(dock.close)
        began, clients = monotonic(), server.board.total(Column.CONNECTIONS)
        timeout = STILL_TIMEOUT + STILL_PER_CLIENT * clients
        stalled = UserError(f"the new code spent over {timeout:.0f} s taking over without progress")
        with (
            _step("taking over", MAX_PAUSE + STILL_PER_CLIENT * clients),
            require_progress(timeout, stalled) as progress_socket,
        ):
            server.is_frozen = True
            thaw.callback(setattr, server, "is_frozen", False)
            frozen = _freeze(server, thaw)
            successor.send(_belongings(server, progress_socket))
            for worker in frozen:
                worker.send(Export(docks, progress_socket))
            left_behind = [what for worker in frozen for what in _report(worker).left_behind]
            _progress(successor)
        with _step("taking over", timeout):
            successor.send(state.Go())
        server.handed_over = thaw.pop_all()  # the workers stand still until they are killed
        closed_sessions = 0
        with contextlib.suppress(UserError), _step("going on", START_TIMEOUT):
            closed_sessions = _progress(successor).closed_sessions
    left_behind += ["the demo's publisher"] * server.settings.demo
    return Upgraded(workers, clients, monotonic() - began, left_behind, closed_sessions)


def _check_installed_code() -> None:
    status, lines = _run_preflight()
    if status:
        location = [line.strip() for line in lines if line.startswith("  File ")][-1:]
        cause = ": ".join([*location, lines[-1] if lines else f"status {status}"])
        raise UserError(f"the installed code does not start: {cause}")
    if (theirs := "".join(lines[-1:])) != str(state.VERSION):
        raise UserError(
            f"the installed code takes over state of version {theirs}, and this server has "
            f"version {state.VERSION}: it needs a restart"
        )


def _run_preflight() -> tuple[int, list[str]]:
    """Returns the exit status, and the lines of standard output and standard error."""
    with _step("starting", START_TIMEOUT), open(linux.memfd_create("preflight"), "rb") as output:  # noqa: PTH123
        pid = spawn_module("fanout.preflight", stdio={1: output.fileno(), 2: output.fileno()})
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except UserError:  # the timeout
            os.kill(pid, signal.SIGKILL)
            raise
        output.seek(0)
        return status, output.read().decode(errors="replace").splitlines()


@contextlib.contextmanager
def _successor(server: Server) -> Iterator[Hatch]:
    """A new master, which is killed unless all has been handed over."""
    hatch, theirs = Hatch.pair()
    with contextlib.closing(hatch):
        with contextlib.closing(theirs), _step("starting", START_TIMEOUT):
            socket.send_fds(server.root, [b"."], [theirs.fileno()])
            os.kill(os.getppid(), root.REQUEST)
            _, (pidfd,), _, _ = socket.recv_fds(server.root, 1, 1)
        try:
            yield hatch
        finally:
            if server.handed_over is None:
                with contextlib.suppress(ProcessLookupError):
                    linux.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)


@contextlib.contextmanager
def _step(doing: str, timeout: float) -> Iterator[None]:
    try:
        with gevent.Timeout(timeout, UserError(f"the new code spent over {timeout:.0f} s {doing}")):
            yield
    except EOFError, ConnectionError:
        raise UserError(f"a process died while the new code was {doing}: see the log") from None
    except (OSError, msgspec.MsgspecError) as error:
        raise UserError(f"while the new code was {doing}: {error}") from None


def _progress(successor: Hatch) -> state.Progress:
    progress: state.Progress = successor.receive(state.Progress)
    if progress.failure:
        raise UserError(f"the new code failed: {progress.failure}")
    return progress


def _report(worker: Hatch) -> Frozen:
    report: Frozen = worker.receive(Frozen)
    if report.failure:
        raise UserError(report.failure)
    return report


def _freeze(server: Server, thaw: contextlib.ExitStack) -> list[Hatch]:
    """Stop all workers at a moment when nothing is on its way from one to another."""
    if len(server.workers) < server.settings.workers:
        raise UserError("a worker is being replaced: try again")
    hatches, deadline = [], monotonic() + REST_TIMEOUT
    for node in server.workers.values():
        ours, theirs = Hatch.pair()
        hatches.append(thaw.enter_context(contextlib.closing(ours)))
        named("porter", node).tell(Freeze(theirs))
    while True:
        reports: list[Frozen] = [hatch.receive(Frozen) for hatch in hatches]
        failure = max(report.failure for report in reports)
        if not failure and not sum(report.in_flight for report in reports):
            return hatches
        if monotonic() > deadline:
            raise UserError(failure or "the workers never came to rest together")
        for hatch in hatches:  # one that has stopped may be what another waits for
            hatch.send(None)


def _estate(
    server: Server, flags: dict[str, Any], releases: Releases, workers: int
) -> state.Estate:
    journal = server.journal
    return state.Estate(
        msgspec.structs.replace(server.settings, workers=workers),
        flags,
        releases.source,
        list(releases.earlier),
        releases.newest_version,
        releases.probation_ends,
        releases.overrides,
        {port.name: port.sockets for port in server.ports},
        server.control.socket,
        server.control.path,
        server.board.salt,
        list(map(str, server.files)),
        server.stamps,
        list(journal.history),
        list(journal.crashes),
        list(journal.versions),
        max(server.board.get_last_actor_id(), allocate_id()) + ACTOR_ID_MARGIN,
        sorted(describe_types(state.SESSION_TYPES)),
    )


def _belongings(server: Server, progress_socket: RawSocket) -> state.Belongings:
    journal = server.journal
    totals = journal.bytes_sent, journal.skips, journal.crash_count
    senders, drain = len(server.workers), server.board.drain[0]
    return state.Belongings(senders, server.overrides.current, drain, totals, progress_socket)
