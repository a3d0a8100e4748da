"""Lets plain code, such as a program's main function, wait for actors."""

from actors.actor import Actor
from actors.future import Future
from actors.ref import Ref
from actors.signals import Down


class Waiter(Actor):
    kind = "waiter"

    def __init__(self, refs: tuple[Ref, ...], first_end: Future) -> None:
        super().__init__()
        self._first_end = first_end
        for ref in refs:
            self.monitor(ref)

    def on_down(self, down: Down) -> None:
        self._first_end.set(down)
        self.exit()


def wait_for_end(*refs: Ref, timeout: float | None = None) -> Down:
    """Wait until one of these actors ends, and say which and how."""
    first_end = Future()
    waiter = Waiter(refs, first_end).launch()
    try:
        down: Down = first_end.get(timeout=timeout)
    finally:
        waiter.stop()
    return down
