"""Brings a source's tracks into step. An fMP4 segment has all its pictures before any sound."""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import Any

LOOK_AHEAD, HELD_SIZE = 12.0, 64 << 20
"""Seconds and bytes. A track that is further behind has paused or ended."""
PACKET_OVERHEAD = 500


def in_step(packets: Iterable[Any], streams: Iterable[Any]) -> Iterator[Any]:
    """By decoding time, with each track in its own order. The empty packets come last."""
    reached = dict.fromkeys(streams, -math.inf)
    held: list[tuple[float, int, Any]] = []
    size = 0
    for number, packet in enumerate(packets):
        time = float(packet.dts * packet.time_base) if packet.size else math.inf
        time = reached[packet.stream] = max(time, reached.get(packet.stream, time))
        heapq.heappush(held, (time, number, packet))
        size += packet.size + PACKET_OVERHEAD
        if held[0][0] < time - LOOK_AHEAD or size > HELD_SIZE:
            reached = {packet.stream: time}  # the others are awaited again once they are back
        while held and held[0][0] <= min(reached.values()):
            ready = heapq.heappop(held)[2]
            size -= ready.size + PACKET_OVERHEAD
            yield ready
