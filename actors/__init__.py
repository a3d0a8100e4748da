"""An Erlang-style actor runtime on pykka and gevent. The manual is docs/actors.md."""

from pykka import ActorDeadError, Timeout

from actors.actor import Actor, handles
from actors.link import Link, introduce
from actors.mailbox import MailboxFullError, Overflow
from actors.ref import Ref
from actors.registry import named
from actors.scheduler import breathe
from actors.signals import Crash, Down
from actors.supervisor import Adopt, Child, Restart, Supervisor
from actors.triggers import Readable, SocketWatch, Timer, Writable
from actors.waiting import wait_for_end
from actors.wire import RawSocket

__all__ = [
    "ASK_ERRORS",
    "Actor",
    "ActorDeadError",
    "Adopt",
    "Child",
    "Crash",
    "Down",
    "Link",
    "MailboxFullError",
    "Overflow",
    "RawSocket",
    "Readable",
    "Ref",
    "Restart",
    "SocketWatch",
    "Supervisor",
    "Timeout",
    "Timer",
    "Writable",
    "breathe",
    "handles",
    "introduce",
    "named",
    "wait_for_end",
]

ASK_ERRORS = (ActorDeadError, MailboxFullError, Timeout)
"""Every way in which an `ask` can go unanswered."""
