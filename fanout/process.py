"""Starts the server's processes, and ties each one's lifetime to its parent's."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence

from fanout import linux


def spawn_module(
    module: str, *arguments: str, stdio: Mapping[int, int] = {}, pass_fds: Sequence[int] = ()
) -> int:
    """Run `python -m module`, and return its pid. Raises OSError.

    `stdio` maps the child's descriptors 0 to 2 to ours. Those in `pass_fds` keep their numbers.
    gevent's `subprocess` would fork, which can deadlock in a process that has threads.
    """
    # -P keeps the working directory off the import path.
    command = [sys.executable, "-P", "-m", module, *arguments]
    actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in stdio.items()]
    try:
        for fd in pass_fds:
            os.set_inheritable(fd, True)
        return os.posix_spawn(
            sys.executable, command, os.environ, file_actions=actions, setsigmask=()
        )
    finally:
        for fd in pass_fds:
            os.set_inheritable(fd, False)


def close_on_exec(*fds: int) -> None:
    """Keep the descriptors that this process got through `pass_fds` from its own children."""
    for fd in fds:
        os.set_inheritable(fd, False)


def die_with_parent() -> None:
    """The kernel sends the signal, so it also ends a hung process."""
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)


def follow_master() -> int:
    """Die with the master, and leave stop signals to it. Returns its pid."""
    die_with_parent()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # these often go to all at once
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to our own children
    return os.getppid()
