"""Feeds the streams on a fixed schedule, which a slow server cannot push back."""

import heapq
import itertools
import math
import random
import select
import socket

from fanout.media.frame import AUDIO, VIDEO, Frame
from fanout.rtmp.client import Client
from loadgen.connection import FAULTS, HANG_UPS, Connection, explain, silence
from loadgen.formats.rtmp import awaited_by
from loadgen.loop import Loop
from loadgen.marks import Template
from loadgen.messages import OffAir, OnAir, Publish, Sample, clock, count

STAGGER = 2003
"""Streams start over this many ms, so that their frames and key frames do not coincide."""
LONGEST_BACKLOG = 10_000
SHORTEST_BREAK, LONGEST_BREAK = 100, 1500
WRAP, NEAR = 1 << 32, 2000
LANDINGS = (0, 3_600_000, (1 << 24) - 1000, (1 << 31) - 1000, WRAP - 1000)
"""Where a clock jumps to. The last three are just short of where a timestamp's form changes."""


class Publisher(Connection):
    """One connection. Frame numbers run on from the stream's previous one."""

    def __init__(self, poller: select.epoll, job: Publish, stream: int, now: float) -> None:
        target = job.target
        super().__init__(poller, target.ip, target.address.port)
        name = target.stream(stream, job.streams)
        self.client = Client(app=target.app, url=target.app_url, name=name, publishes=True)
        self.client.chunk_size = job.chunk_size
        self.stream, self.dialled, self.drained_at = stream, now, now
        self.began = self.left_at = 0.0
        self.position = self.offset = 0
        self.leaves_at = self.jumps_at = math.inf

    def flush(self) -> None:
        data, self.client.outgoing = self.client.outgoing, b""
        if not self.left_at:
            self.send(data)


class Publishers(Loop):
    def __init__(self, job: Publish) -> None:
        super().__init__(job)
        self._job, self._sample, self._error = job, Sample(), ""
        self._templates = [Template(frame) for frame in job.clip.frames]
        self._publishers: dict[int, Publisher] = {}
        self._numbers = [{AUDIO: 0, VIDEO: 0} for _ in range(job.streams)]
        stagger, now = min(STAGGER / job.streams, 103), clock()
        self._dials = [(now + stream * stagger, stream) for stream in range(job.streams)]
        self._schedule: list[tuple[float, int, Publisher]] = []
        self._order = itertools.count()

    def work(self, now: float) -> None:
        schedule = self._schedule
        if self._dials and self._dials[0][0] <= now:
            stream = heapq.heappop(self._dials)[1]
            try:
                publisher = Publisher(self.poller, self._job, stream, now)
                self._publishers[publisher.fd] = publisher
            except OSError as fault:
                self._go_off_air(stream, fault)
        while schedule and schedule[0][0] <= now:
            _, order, publisher = heapq.heappop(schedule)
            if self._publishers.get(publisher.fd) is publisher:
                try:
                    if now < publisher.leaves_at or publisher.unsent:
                        heapq.heappush(schedule, (self._send(publisher, now), order, publisher))
                    else:
                        # The server closes once it has read it all, so no frame is in doubt.
                        publisher.socket.shutdown(socket.SHUT_WR)
                        publisher.left_at = now
                except FAULTS as fault:
                    self._close(publisher, fault)

    def serve(self, ready: dict[int, int], now: float) -> None:
        for fd, events in ready.items():
            publisher = self._publishers[fd]
            try:
                if events != select.EPOLLOUT:
                    self._read(publisher, now)
                publisher.flush()
            except FAULTS as fault:
                is_meant = publisher.left_at and isinstance(fault, HANG_UPS)
                self._close(publisher, None if is_meant else fault)

    def review(self, now: float, is_last: bool) -> Sample:
        timeout = self._job.timeout
        for publisher in list(self._publishers.values()):
            if not publisher.began and now - publisher.dialled > timeout:
                self._close(publisher, silence(awaited_by(publisher.client), timeout))
            elif publisher.left_at and now - publisher.left_at > timeout:
                self._close(publisher, silence("end of the connection", timeout))
            elif not publisher.unsent:
                publisher.drained_at = now
            elif publisher.began and now - publisher.drained_at > LONGEST_BACKLOG:
                self._close(publisher, TimeoutError("the server takes the stream too slowly"))
        sample, self._sample = self._sample, Sample()
        sample.on_air = sum(bool(publisher.began) for publisher in self._publishers.values())
        sample.error = self._error
        return sample

    def _read(self, publisher: Publisher, now: float) -> None:
        job, client = self._job, publisher.client
        if not (data := publisher.socket.recv(1 << 16)):
            raise EOFError
        client.feed(data)
        client.read([])
        if client.started and not publisher.began:
            publisher.began = now
            for header in job.clip.headers:
                client.send(header)
            heapq.heappush(self._schedule, (now, next(self._order), publisher))
            if job.antics:
                publisher.leaves_at = now + _about(job.antics.reconnect_every)
                publisher.jumps_at = now + _about(job.antics.jump_every)
            name = job.target.stream_name(publisher.stream, job.streams)
            self._sample.airings.append(OnAir(name, now, dict(self._numbers[publisher.stream])))

    def _send(self, publisher: Publisher, now: float) -> float:
        """Send the frames that are due. Returns when the next one is."""
        job, templates, sent_at = self._job, self._templates, clock()
        numbers = self._numbers[publisher.stream]
        while True:
            lap, at = divmod(publisher.position, len(templates))
            template = templates[at]
            kind, time = template.kind, lap * job.clip.length + template.time
            if (planned := publisher.began + time) > now:
                publisher.flush()
                return planned
            if planned >= publisher.jumps_at and job.antics:
                publisher.offset = _landing((time + publisher.offset) % WRAP) - time
                publisher.jumps_at += _about(job.antics.jump_every)
                self._sample.jumps += 1
            data = template.fill(numbers[kind], planned)
            publisher.client.send(Frame(kind, (time + publisher.offset) % WRAP, data))
            numbers[kind] += 1
            publisher.position += 1
            count(self._sample.send_waits, sent_at - planned)

    def _close(self, publisher: Publisher, fault: Exception | None) -> None:
        del self._publishers[publisher.fd]
        publisher.socket.close()
        self._go_off_air(publisher.stream, fault, publisher.left_at)

    def _go_off_air(self, stream: int, fault: Exception | None, since: float = 0) -> None:
        job, now = self._job, clock()
        reason = explain(fault, job.target) if fault else ""
        if job.antics:
            name = job.target.stream_name(stream, job.streams)
            self._sample.airings.append(OffAir(name, since or now, reason))
            pause = random.uniform(SHORTEST_BREAK, LONGEST_BREAK)
            heapq.heappush(self._dials, (now + pause, stream))
        else:
            self._error = self._error or f"cannot publish to {job.target}: {reason}"
            self._dials.clear()


def _landing(stamp: int) -> int:
    """A step of a few ms would be jitter, which a server may flatten at the cost of some sound."""
    return random.choice([to for to in LANDINGS if NEAR < (to - stamp) % WRAP < WRAP - NEAR])


def _about(mean: float) -> float:
    return mean * random.uniform(0.5, 1.5)
