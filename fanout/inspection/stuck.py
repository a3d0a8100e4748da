"""Gets a stack out of a worker whose loop no longer turns, by way of a signal and a pipe."""

import contextlib
import faulthandler
import os
import re
import signal

import gevent
import msgspec

from actors import Actor
from actors.scheduler import scheduler
from fanout.control.reports import ActorRow, Line, Stuck, actor_id
from fanout.inspection.ranking import bare_row

SIGNAL = signal.SIGUSR1
PATIENCE = 0.1
PIPE_SIZE = 1 << 16
STACK_LINE = re.compile(rb'File "(.*)", line (\d+) in (.*)')
ACTOR_LINE = re.compile(rb"^\{.*\}$", re.MULTILINE)


class WhyStuck:
    """Asks a worker's foreman. The answer is a `Stuck`."""


def answer_when_stuck(fd: int) -> None:
    """faulthandler writes the stack even inside C. The actor follows if Python gets to run."""

    def name_the_actor(*_: object) -> None:
        if isinstance(actor := scheduler.current, Actor):
            with contextlib.suppress(OSError):
                os.write(fd, msgspec.json.encode(bare_row(None, actor)) + b"\n")

    os.set_blocking(fd, False)
    signal.signal(SIGNAL, name_the_actor)
    faulthandler.register(SIGNAL, fd, all_threads=False, chain=True)


def ask_why_stuck(pid: int, fd: int, worker: int) -> Stuck:
    _drain(fd)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, SIGNAL)
    gevent.sleep(PATIENCE)
    said, actor, stack = _drain(fd), None, []
    for file, number, function in STACK_LINE.findall(said):
        if function == b"_actor_run":
            break
        stack.append(Line(file.decode("unicode_escape"), int(number), function.decode()))
    if found := ACTOR_LINE.search(said):
        actor = msgspec.json.decode(found[0], type=ActorRow)
        actor.id, actor.worker = actor_id(worker, actor.id.partition(".")[2]), worker
    return Stuck(actor, stack[::-1])


def _drain(fd: int) -> bytes:
    try:
        return os.read(fd, PIPE_SIZE)
    except BlockingIOError:
        return b""
