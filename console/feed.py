"""The console's connection: it asks in a thread, so a silent server never freezes the keys."""

import threading
from collections.abc import Callable
from typing import Any

from fanout.control.client import Control, NoServerError
from fanout.errors import UserError

REFRESH_EVERY = 1.0
Job = Callable[[Control], Any]


class Feed:
    """Runs one job every second and whenever poked, and reconnects when it has to."""

    def __init__(self, connect: Callable[[], Control], job: Job, deliver: Callable[[Any], object]):
        """`deliver` gets the job's result, or the UserError that prevented it."""
        self._connect, self._job, self._deliver = connect, job, deliver
        self._poked, self._closed = threading.Event(), False
        self._control: Control | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def poke(self) -> None:
        self._poked.set()

    def close(self) -> None:
        self._closed = True
        self.poke()

    def _run(self) -> None:
        while not self._closed:
            self._poked.clear()
            self._deliver(self._fetch())
            self._poked.wait(REFRESH_EVERY)
        self._disconnect()

    def _fetch(self) -> Any:
        try:
            self._control = self._control or self._connect()
            return self._job(self._control)
        except UserError as error:
            if isinstance(error, NoServerError):
                self._disconnect()
            return error

    def _disconnect(self) -> None:
        if self._control is not None:
            self._control.close()
            self._control = None


def run_once(connect: Callable[[], Control], job: Job, deliver: Callable[[Any], object]) -> None:
    def run() -> None:
        try:
            with connect() as control:
                deliver(job(control))
        except UserError as error:
            deliver(error)

    threading.Thread(target=run, daemon=True).start()
