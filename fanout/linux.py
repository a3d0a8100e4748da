"""The Linux calls and constants that not every CPython build exposes, called through libc.

A build compiled against old kernel headers omits them, although the running kernel has them.
"""

import ctypes
import os

TCP_NOTSENT_LOWAT = 25
MFD_CLOEXEC = 1
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 1, 4, 36
SYS_PIDFD_SEND_SIGNAL, SYS_PIDFD_OPEN = 424, 434
"""System call numbers, since only glibc 2.36 and later has wrappers. They need Linux 5.3."""

_libc = ctypes.CDLL(None, use_errno=True)


def memfd_create(name: str) -> int:
    """Raises OSError, as do the other functions."""
    return _check_result(_libc.memfd_create(name.encode(), MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _call_kernel(SYS_PIDFD_OPEN, pid, 0)


def pidfd_send_signal(pidfd: int, signal_number: int) -> None:
    _call_kernel(SYS_PIDFD_SEND_SIGNAL, pidfd, signal_number, 0, 0)


def prctl(option: int, value: int) -> None:
    _check_result(_libc.prctl(option, ctypes.c_ulong(value)))


def _call_kernel(number: int, *arguments: int) -> int:
    return _check_result(_libc.syscall(*map(ctypes.c_long, (number, *arguments))))


def _check_result(result: int) -> int:
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, os.strerror(error_number))
    return result
