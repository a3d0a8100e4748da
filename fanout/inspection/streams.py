"""How streams are doing, from a few seconds of readings."""

from collections import deque
from collections.abc import Iterable
from time import monotonic

from actors import Actor, registry
from fanout.control.reports import RelayRow, StreamRow, actor_id
from fanout.media.frame import AUDIO, VIDEO
from fanout.stream.stream import Stream

READINGS = 10


class Trace:
    """One take's readings, a second apart."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.batcher = stream, stream.batcher
        self.counts: deque[tuple[float, int, int]] = deque(maxlen=READINGS)
        """The time, the bytes and the pictures so far."""
        self.delays: deque[float] = deque(maxlen=READINGS)
        """Real time less stream time, which grows when frames come late."""

    @property
    def late(self) -> float:
        return self.delays[-1] - min(self.delays)


class StreamGauge:
    def __init__(self, worker: int | None) -> None:
        self._worker = worker
        self.traces: dict[int, Trace] = {}
        """By actor number, for the streams that are on air."""

    def read(self, active: Iterable[Actor]) -> None:
        traces, now = self.traces, monotonic()
        for actor in active:
            if actor.id not in traces and isinstance(actor, Stream):
                traces[actor.id] = Trace(actor)
        for number, trace in list(traces.items()):
            stream = trace.stream
            if (batcher := stream.batcher) is None or number not in registry.actors:
                del traces[number]
                continue
            if batcher is not trace.batcher:
                trace = traces[number] = Trace(stream)
            trace.counts.append(
                (now, stream.reel.total_size, batcher.timeline.clocks[VIDEO].frames)
            )
            if not batcher.number or stream.has_dropped:
                trace.delays.clear()  # its clock says nothing about the publisher
                stream.has_dropped = False
            trace.delays.append(now - batcher.end / 1000)

    def rows(self) -> list[StreamRow]:
        return [self._row(actor) for actor in registry.actors.values() if type(actor) is Stream]

    def _row(self, stream: Stream) -> StreamRow:
        batcher, viewers = stream.batcher, stream.subscribers.viewers
        id = actor_id(self._worker, stream.id)
        row = StreamRow(id, stream.name, self._worker, batcher is not None, viewers)
        for relay in stream.relays.running if stream.relays else ():
            status, relay_id = relay.status, actor_id(self._worker, relay.id)
            row.relays.append(
                RelayRow(relay_id, status.role, status.peer, status.state, status.placed_error)
            )
        row.recording = stream.context.archive.state_of(stream)
        if batcher is not None:
            row.video, row.audio = batcher.codecs.get(VIDEO, ""), batcher.codecs.get(AUDIO, "")
            row.key_frame_interval = batcher.start_interval / 1000 if row.video else 0.0
        if batcher is not None and (trace := self.traces.get(stream.id)) and len(trace.counts) > 1:
            ends = zip(trace.counts[0], trace.counts[-1], strict=True)
            seconds, size, pictures = (last - first for first, last in ends)
            row.bitrate, row.frame_rate, row.late = (
                size * 8 / seconds,
                pictures / seconds,
                trace.late,
            )
        return row
