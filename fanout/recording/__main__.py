"""A worker's disk process. Standard input is the socket that brings its jobs.

Threads in the worker would not do: while one is stuck in the kernel, its process can neither end
nor close its sockets, even after SIGKILL.
"""

import contextlib
import errno
import signal
import socket
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import msgspec

from fanout.recording import files
from fanout.recording.jobs import (
    SYNC_ERROR_NUMBER,
    Job,
    Outcome,
    Read,
    Sweep,
    SyncAll,
    Write,
    pack,
    receive,
)
from fanout.recording.layout import Place
from fanout.recording.retention import RetentionSweeper
from fanout.recording.sync_scheduler import SyncScheduler

THREAD_COUNTS: dict[type, int] = {Write: 4, Read: 2, Sweep: 1, SyncAll: 1}
"""Each kind of job has its own threads, so that downloads cannot hold up recording."""
LAST_WRITES_TIMEOUT = 10.0
Jobs = SimpleQueue[tuple[int, Job] | None]


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # it ends after its worker
        signal.signal(stop, signal.SIG_IGN)
    worker, sending = socket.socket(fileno=0), threading.Lock()
    worker.setblocking(True)

    def send_outcome(number: int, outcome: Outcome) -> None:
        response = pack(number, outcome)
        with sending, contextlib.suppress(OSError):
            worker.sendall(response)

    def report_sync_error(place: Place, error: OSError) -> None:
        message = f"{place.file} of {place.stream}: {error.strerror}"
        send_outcome(SYNC_ERROR_NUMBER, Outcome(errno=error.errno or errno.EIO, error=message))

    def write_file(job: Write) -> Outcome:
        outcome = files.write(job)
        sync_scheduler.schedule_sync(job)
        return outcome

    def sync_all(_: SyncAll) -> Outcome:
        sync_scheduler.sync_all()
        return Outcome()

    def work(kind: type) -> None:
        while order := queues[kind].get():
            send_outcome(order[0], _attempt(handlers[kind], order[1]))

    sync_scheduler = SyncScheduler(report_sync_error)
    handlers: dict[type, Callable[[Any], Outcome]] = {
        Write: write_file,
        Read: files.read,
        Sweep: RetentionSweeper().sweep,
        SyncAll: sync_all,
    }
    queues = {kind: Jobs() for kind in THREAD_COUNTS}
    kinds = [kind for kind, count in THREAD_COUNTS.items() for _ in range(count)]
    threads = {threading.Thread(target=work, args=(kind,), daemon=True): kind for kind in kinds}
    for thread in threads:
        thread.start()
    source, decoder = worker.makefile("rb"), msgspec.msgpack.Decoder(tuple[int, Job])
    while order := receive(source, decoder):
        queues[type(order[1])].put(order)
    writers = [thread for thread, kind in threads.items() if kind is Write]
    for _ in writers:
        queues[Write].put(None)
    deadline = time.monotonic() + LAST_WRITES_TIMEOUT
    for thread in writers:
        thread.join(deadline - time.monotonic())
    sync_scheduler.sync_all(deadline - time.monotonic())


def _attempt(handler: Callable[[Any], Outcome], job: Job) -> Outcome:
    try:
        return handler(job)
    except OSError as error:
        return Outcome(errno=error.errno or errno.EIO, error=error.strerror or str(error))
    except Exception as error:  # a thread that died would leave its caller waiting for ever
        return Outcome(errno=errno.EIO, error=repr(error))


main()
