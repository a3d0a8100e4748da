"""The answer to an `ask`, awaited without blocking the event loop."""

import copy
import sys
from typing import Any

import gevent
import pykka
from gevent.event import AsyncResult


class Future(pykka.Future[Any]):
    def __init__(self) -> None:
        super().__init__()
        self._result: AsyncResult[Any] = AsyncResult()

    def get(self, *, timeout: float | None = None) -> Any:
        if self._get_hook is not None:
            return super().get(timeout=timeout)
        if not self._result.ready():
            with gevent.Timeout(timeout, pykka.Timeout(f"no answer within {timeout} s")):
                self._result.wait()
        if (error := self._result.exception) is not None:
            # Its own traceback would lead back here, and keep all the caller's frames in a cycle.
            raise copy.copy(error)
        return self._result.get()

    def set(self, value: Any = None) -> None:
        self._result.set(value)

    def set_exception(self, exc_info: Any = None) -> None:
        self.fail((exc_info or sys.exc_info())[1])

    def fail(self, error: Any) -> None:
        self._result.set_exception(error)
