"""How viewers are doing, read from the Writer and the kernel."""

import fcntl
import itertools
import socket
import struct
import termios
from time import monotonic
from typing import NamedTuple

from actors import Actor, registry
from fanout.connection.viewer import Viewer
from fanout.connection.visitor import Visitor
from fanout.control.reports import ViewerRow, actor_id
from fanout.delivery.writer import Writer
from fanout.hls.viewer import HlsViewer

VIEWERS = (Viewer, HlsViewer)
TCP_INFO = struct.Struct("=68xI28xI")
"""tcpi_rtt and tcpi_total_retrans, from Linux's struct tcp_info."""


class Backlog(NamedTuple):
    """What waits in the Writer for a viewer whose socket is full."""

    frames: int
    age: float
    size: int


NO_BACKLOG = Backlog(0, 0.0, 0)


def local_writer() -> Writer | None:
    writer = registry.names.get("writer")
    return writer if isinstance(writer, Writer) else None


def backlogs() -> dict[Actor, Backlog]:
    found, now, writer = {}, monotonic(), local_writer()
    for channel in writer.channels.values() if writer else ():
        if not channel.apart:
            continue
        newest_first, reel = channel.reel.batches[::-1], channel.reel
        frames = [0, *itertools.accumulate(batch.weight for batch in newest_first)]
        sizes = [0, *itertools.accumulate(len(batch.chunks) for batch in newest_first)]
        for seat in channel.apart:
            if seat.place.blocked_since is None or not (
                viewer := registry.actors.get(int(seat.viewer.id))
            ):
                continue
            behind = min(reel.end - seat.position, len(newest_first))
            made_at = max(newest_first[behind - 1].made_at, seat.lent_at) if behind else now
            age, committed = (
                now - min(made_at, seat.place.blocked_since),
                sum(map(len, seat.pieces)),
            )
            found[viewer] = Backlog(frames[behind] or 1, age, sizes[behind] + committed)
    return found


def matching(viewers: list[Visitor], words: str) -> list[Visitor]:
    for word in words.casefold().split():
        viewers = [viewer for viewer in viewers if word in viewer.search_text]
    return viewers


def viewer_rows(worker: int | None, words: str, limit: int) -> list[ViewerRow]:
    """The furthest behind first. The kernel is asked only about those that are shown."""
    if (writer := local_writer()) is None:
        return []
    waiting = backlogs()
    viewers = matching(
        [actor for actor in registry.actors.values() if isinstance(actor, VIEWERS)], words
    )
    behind = sorted(filter(waiting.__contains__, viewers), key=lambda viewer: -waiting[viewer].age)
    in_order = itertools.chain(behind, (viewer for viewer in viewers if viewer not in waiting))
    return [
        _row(worker, viewer, writer, waiting.get(viewer, NO_BACKLOG))
        for viewer in itertools.islice(in_order, limit)
    ]


def _row(worker: int | None, viewer: Visitor, writer: Writer, backlog: Backlog) -> ViewerRow:
    id = actor_id(worker, viewer.id)
    if viewer.ref not in writer.seats:
        return ViewerRow(id, viewer.name, viewer.address, viewer.protocol)
    seat, _ = writer.seats[viewer.ref]
    (queued,) = struct.unpack("i", fcntl.ioctl(seat.fd, termios.TIOCOUTQ, bytes(4)))
    info = seat.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
    round_trip, retransmits = TCP_INFO.unpack(info)
    return ViewerRow(
        id,
        viewer.name,
        viewer.address,
        viewer.protocol,
        backlog.age,
        backlog.frames,
        seat.place.skips,
        queued,
        round_trip / 1e6,
        retransmits,
    )
