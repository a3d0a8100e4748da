"""The master's handle on one worker."""

import logging
import os

from actors import Link, RawSocket, handles, introduce, named, registry
from actors.ref import node_labels
from fanout.board import Column
from fanout.control.reports import Stuck
from fanout.handlers import hooks
from fanout.inspection.stacks import telling_line
from fanout.inspection.stuck import WhyStuck, ask_why_stuck
from fanout.master.child_process import ChildProcess
from fanout.master.reloader import Review
from fanout.master.server import Server
from fanout.worker import loader
from fanout.worker.boot import Enlist, NotReady, Orders, Ready

log = logging.getLogger("fanout")
PULSE_EVERY = 0.5
START_TIMEOUT = 60.0


class TakePulse:
    pass


class Foreman(ChildProcess):
    kind = "worker"

    def __init__(self, server: Server, number: int) -> None:
        self._stuck_reports, theirs = os.pipe()
        fds = (theirs, server.board.fd)
        super().__init__(str(number), "fanout.worker", *map(str, (number, *fds)), fds=fds)
        os.close(theirs)
        os.set_blocking(self._stuck_reports, False)
        self.register(f"worker {number}")
        self._server, self._number = server, number
        self._last_beat, self._silence = 0, 0.0
        self._pulse = self.every(PULSE_EVERY, TakePulse())
        node_labels[self.pid] = str(number)
        peers = list(registry.links)
        Link.start(self.pid, self.socket)
        for peer in peers:
            introduce(peer, self.pid)

    @handles(Enlist)
    def _brief(self, _: Enlist) -> Orders:
        server = self._server
        # The master keeps its own copies, so clients queue while a worker is being replaced.
        share = slice(self._number, None, server.settings.workers)
        rtmp, http = (
            [RawSocket(fileno=os.dup(sock.fileno())) for sock in port.sockets[share]]
            for port in (server.rtmp, server.http)
        )
        overrides = server.overrides.current
        return Orders(server.worker_settings, overrides, rtmp, http, server.is_on_standby)

    @handles(Ready)
    def _ready(self, _: Ready) -> None:
        server = self._server
        server.workers[self._number] = self.pid
        server.overrides.send_to_workers([self.pid])  # they may have changed while it started
        if len(server.workers) == server.settings.workers:
            server.ready.set()

    @handles(NotReady)
    def _not_ready(self, message: NotReady) -> None:
        if self._server.ready.is_set():
            log.error("worker %d cannot serve yet: %s", self._number, message.reason)
        else:
            self._server.failure = message.reason
            self._server.stop()

    @handles(WhyStuck)
    def _ask_why_stuck(self, _: WhyStuck | None = None) -> Stuck:
        return ask_why_stuck(self.pid, self._stuck_reports, self._number)

    @handles(TakePulse)
    def _take_pulse(self, _: TakePulse) -> None:
        """Silence is counted in pulses, so that a pause of the whole machine kills nobody."""
        beat = self._server.board.row(self._number)[Column.BEAT]
        # An upgrade has its own timeout for the workers on both sides, which may not beat.
        is_upgrading = self._server.is_frozen or self._server.is_on_standby
        is_silent = beat == self._last_beat and not is_upgrading
        self._silence = self._silence + PULSE_EVERY if is_silent else 0.0
        self._last_beat = beat
        if self._silence >= (self._server.settings.hang_timeout if beat else START_TIMEOUT):
            self._pulse.cancel()
            self._kill_hung()

    def on_stop(self) -> None:
        os.close(self._stuck_reports)
        del node_labels[self.pid]
        server = self._server
        has_clients = not server.is_on_standby and server.handed_over is None
        if server.workers.pop(self._number, None) and has_clients:
            named("supervisor", self.pid).stop(block=False)  # which ends the worker
        else:
            self.kill_process()  # it must not say goodbye to anyone
        super().on_stop()
        self._server.board.clear(self._number)

    def _kill_hung(self) -> None:
        stack = self._ask_why_stuck().stack
        files = {line.file for line in stack}
        in_handler = not files.isdisjoint({hooks.__file__, *map(str, self._server.files)})
        cause = "a handler cannot be interrupted" if in_handler else "its loop is hung"
        place = f" in {telling_line(stack)}" if stack else ""
        log.error("worker %d is replaced: %s%s", self._number, cause, place)
        self.kill_process()
        hook = hooks.find_running_hook((line.file, line.function) for line in stack)
        if hook and loader.__file__ not in files:  # else that version is not yet running
            named("reloader").tell(Review(hung_hook=hook))
