"""A worker's end of its disk process. Only the caller ever waits."""

import contextlib
import errno
import itertools
import logging
import socket
from typing import cast

import gevent
import msgspec
from gevent.event import AsyncResult
from gevent.lock import Semaphore
from gevent.queue import Queue

from fanout.process import spawn_module
from fanout.recording.jobs import SYNC_ERROR_NUMBER, Job, Outcome, Read, SyncAll, pack, receive

log = logging.getLogger("fanout")
READS_AT_ONCE = 32
READ_TIMEOUT = 5.0
PROCESS_ENDED = Outcome(errno=errno.EPIPE, error="the disk process has ended")


class DiskError(OSError):
    pass


class Disk:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._unsent: Queue[tuple[int, Job]] = Queue()
        self._unanswered: dict[int, AsyncResult[Outcome]] = {}
        self._read_slots = Semaphore(READS_AT_ONCE)
        self._is_running = False
        self.bytes_served = 0

    def start(self) -> None:
        """Unless its process is running."""
        if not self._is_running:
            self._is_running = True
            gevent.spawn(self._run_process)

    def submit(self, job: Job) -> AsyncResult[Outcome]:
        """The caller bounds how many it has unanswered."""
        self.start()
        number = next(self._numbers)
        self._unanswered[number] = AsyncResult()
        self._unsent.put((number, job))
        return self._unanswered[number]

    def do(self, job: Job) -> Outcome:
        """Waits for as long as it takes. Raises DiskError."""
        return _outcome_of(self.submit(job))

    def read(self, job: Read) -> Outcome:
        """Raises DiskError. A read that was given up keeps its slot, so that none pile up."""
        with gevent.Timeout(READ_TIMEOUT, DiskError(errno.ETIMEDOUT, "the disk does not answer")):
            self._read_slots.acquire()
            answer = self.submit(job)
            answer.rawlink(lambda _: self._read_slots.release())
            return _outcome_of(answer)

    def sync_all(self, timeout: float) -> bool:
        """Whether every finished write was synced within `timeout` seconds."""
        return not self._is_running or self.submit(SyncAll()).wait(timeout) is not None

    def _run_process(self) -> None:
        try:
            ours, theirs = socket.socketpair()
            with ours:
                with theirs:
                    spawn_module("fanout.recording", stdio={0: theirs.fileno(), 1: 2})
                self._converse(ours)
            log.warning("%s, and is replaced", PROCESS_ENDED.error)
        except OSError as error:
            log.warning("the disk process cannot start: %s", error.strerror)
        finally:
            failed, self._unanswered = self._unanswered, {}
            self._unsent, self._is_running = Queue(), False
            for answer in failed.values():
                answer.set(PROCESS_ENDED)

    def _converse(self, process: socket.socket) -> None:
        sender = gevent.spawn(self._send_jobs, process)
        decoder = msgspec.msgpack.Decoder(tuple[int, Outcome])
        with process.makefile("rb") as source:
            while answer := receive(source, decoder):
                number, outcome = answer
                if number == SYNC_ERROR_NUMBER:
                    log.warning("cannot sync the recording %s", outcome.error)
                else:
                    self._unanswered.pop(number).set(outcome)
        sender.kill()

    def _send_jobs(self, process: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                process.sendall(pack(*self._unsent.get()))


def _outcome_of(answer: AsyncResult[Outcome]) -> Outcome:
    """Waits for it. Raises DiskError."""
    outcome = cast(Outcome, answer.get())
    if outcome.errno:
        raise DiskError(outcome.errno, outcome.error)
    return outcome
