"""How an edge names itself and the edges behind it, so that a loop shows."""

from time import monotonic

from actors import Ref
from fanout.context.context import Context

VIA = "fanout_via"
MOST = 32
ID_LENGTH = 12


def own_id(context: Context) -> str:
    """Only servers upstream ever see it, so no viewer can pass for a loop."""
    return context.gate.server_id[:ID_LENGTH]


def edges_in(query: dict[str, str]) -> list[str]:
    if VIA not in query:
        return []
    words = query[VIA].split(".")[:MOST]
    return [word for word in words if len(word) == ID_LENGTH and word.isascii() and word.isalnum()]


class Downstreams:
    """For each of a stream's viewers that is an edge, the edges that it speaks for.

    A pull outlasts its last viewer, and names it for `memory` seconds more. Otherwise the edges of
    a loop would keep one another pulling for ever.
    """

    def __init__(self, memory: float) -> None:
        self.present: dict[Ref, list[str]] = {}
        self._memory, self._last_gone, self._forgotten_at = memory, list[str](), 0.0

    def remove(self, viewer: Ref) -> None:
        self._last_gone, self._forgotten_at = self.present.pop(viewer), monotonic() + self._memory

    def via_text(self, context: Context) -> str:
        edges = [edge for edges in self.present.values() for edge in edges]
        if monotonic() < self._forgotten_at:
            edges += self._last_gone
        return ".".join(list(dict.fromkeys([own_id(context), *edges]))[:MOST])
