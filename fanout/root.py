"""The server's main process, whose id outlasts upgrades. It only starts masters and waits for them.

No upgrade replaces this code, so it stays small. Its argument is the flags, for the masters.
"""

import contextlib
import os
import signal
import socket
import sys

from fanout import linux
from fanout.process import adopt_orphans, spawn_module

FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
REQUEST = signal.SIGUSR1
"""A master has sent a socket, and wants a successor started with it. It gets a pidfd back."""


def main(flags: str) -> int:
    """Returns the status of the last master to end."""
    awaited = {*FORWARDED, REQUEST, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    adopt_orphans()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(False)
    masters, status = {_start_master(flags, theirs.fileno())}, 0
    is_stopping = False
    while masters:
        # A reload waits for whichever master is left after an upgrade.
        number = signal.sigwait(awaited - {signal.SIGHUP} if len(masters) > 1 else awaited)
        is_stopping |= number in (signal.SIGINT, signal.SIGTERM)
        for pid in masters if number in FORWARDED else ():
            os.kill(pid, number)
        with contextlib.suppress(OSError):
            _, (hatch,), _, _ = socket.recv_fds(ours, 1, 1)
            try:
                masters.add(pid := _start_master(flags, theirs.fileno(), hatch))
            finally:
                os.close(hatch)
            if is_stopping:
                os.kill(pid, signal.SIGKILL)
            socket.send_fds(ours, [b"."], [pidfd := linux.pidfd_open(pid)])
            os.close(pidfd)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in masters:
                    masters.remove(ended[0])
                    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _start_master(flags: str, *fds: int) -> int:
    return spawn_module("fanout.master", flags, *map(str, fds), pass_fds=fds)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
