"""Those who follow a feed."""

import contextlib
import weakref
from time import monotonic
from typing import Any

from actors import ASK_ERRORS, Actor, Ref
from fanout.feed.messages import Subscribe

PACE_EVERY, PACE_PATIENCE = 512, 2.0
"""Batches and seconds. A stream in real time makes fewer, so it never waits for a subscriber."""


class Subscribers(dict[Ref, Subscribe]):
    """Those of one feed, each with its latest `Subscribe`."""

    def __init__(self, owner: Actor) -> None:
        self._owner = weakref.proxy(owner)  # a cycle would keep its frames until a collection
        self._receipts: list[Any] = []
        self._receipts_due = 0.0

    def add(self, subscribe: Subscribe, snapshot: object) -> None:
        ref = subscribe.subscriber
        if ref not in self:
            if not ref.tell(snapshot):
                return  # it will ask again
            self._owner.monitor(ref)
        self[ref] = subscribe

    def remove(self, ref: Ref) -> None:
        self._owner.demonitor(ref)
        self.pop(ref, None)

    def tell(self, message: object) -> None:
        for ref in self:
            ref.tell(message)

    def tell_and_pace(self, message: object) -> None:
        """Waits, for a while, until all have handled what the call before told them."""
        earlier, due = self._receipts, self._receipts_due
        self._receipts = [ref.ask(message, block=False) for ref in self]
        for receipt in earlier:
            if (left := due - monotonic()) > 0:
                with contextlib.suppress(*ASK_ERRORS):
                    receipt.get(timeout=left)
        self._receipts_due = monotonic() + PACE_PATIENCE

    @property
    def viewers(self) -> int:
        return sum(subscribe.viewers for subscribe in self.values())

    @property
    def are_patient(self) -> bool:
        return all(subscribe.is_patient for subscribe in self.values())

    @property
    def writes(self) -> int:
        return sum(subscribe.writes for subscribe in self.values())
