"""An actor that stands for one child process, and crashes when that ends."""

import _socket
import contextlib
import os
import signal

import gevent
from msgspec import Struct

from actors import Actor, handles
from fanout.process import spawn_module

STOP_TIMEOUT = 2.0


class Exited(Struct):
    status: int


class ProcessEndedError(Exception):
    pass


class ChildProcess(Actor):
    def __init__(self, name: str, module: str, *arguments: str, fds: tuple[int, ...] = ()) -> None:
        """`self.socket` is the other end of the child's standard input."""
        super().__init__(name)
        self.socket, theirs = _socket.socketpair()
        self.pid = spawn_module(module, *arguments, stdio={0: theirs.fileno()}, pass_fds=fds)
        theirs.close()
        self._reaper = gevent.spawn(self._reap_process)

    def kill_process(self) -> None:
        if not self._reaper.ready():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def on_stop(self) -> None:
        """The child has already been asked to end, by the subclass."""
        self._reaper.join(STOP_TIMEOUT)
        self.kill_process()
        self._reaper.join()

    @handles(Exited)
    def _exited(self, exited: Exited) -> None:
        how = f"status {exited.status}" if exited.status >= 0 else f"signal {-exited.status}"
        raise ProcessEndedError(f"process {self.pid} ended with {how}")

    def _reap_process(self) -> None:
        self.ref.tell(Exited(os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])))
