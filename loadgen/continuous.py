"""Viewers that ask once and then only read: RTMP, and FLV, MPEG-TS or MP4 over HTTP."""

import contextlib
import math
import select
import socket
from collections import deque

from loadgen.connection import FAULTS, Connection, silence
from loadgen.formats.base import Format
from loadgen.formats.download import Download
from loadgen.formats.flv import Flv
from loadgen.formats.mp4 import Mp4
from loadgen.formats.rtmp import Rtmp
from loadgen.formats.ts import Ts
from loadgen.ledger import Ledger
from loadgen.messages import Call, Habit, Seat
from loadgen.trail import ALONE, Step
from loadgen.viewer import (
    CATCHING_UP,
    KEY_PATIENCE,
    SLOW_INTERVAL,
    SLOW_SPEED,
    TIMERS_PER_TURN,
    Viewer,
)

READ_SIZE, SLOW_READ = 256 << 10, 4096
SKIM_INTERVAL = 500
CONTAINERS: dict[str, type[Format]] = {"flv": Flv, "ts": Ts, "mp4": Mp4}


class Continuous(Viewer):
    __slots__ = ("checker", "connection", "jumped", "passed_over", "place", "receiver", "socket")

    def __init__(self, receiver: Receiver, seat: Seat, now: float) -> None:
        job = receiver.ledger.job
        super().__init__(job, seat, now)
        target = self.target
        format: Format
        if target.protocol == "rtmp":
            format = Rtmp(target.app, target.app_url, target.stream(seat.stream, job.streams))
        else:
            path = target.path(seat.stream, job.streams)
            format = Download(str(target.address), path, CONTAINERS[target.protocol]())
        self.receiver, self.checker = receiver, receiver.ledger.checker(self, format)
        self.connection: Connection | None = None
        self.place = ALONE
        self.passed_over = 0
        """Bytes that its own parser has not seen, since the last review."""
        self.jumped = 0
        """How much of `media` was skipped."""

    def dial(self) -> None:
        target, receiver = self.target, self.receiver
        connection = Connection(receiver.poller, target.ip, target.address.port, self.is_impaired)
        connection.unsent = self.checker.format.replies()
        self.connection, self.socket = connection, connection.socket
        receiver.viewers[connection.fd] = self

    def review(self, now: float) -> None:
        format, timeout = self.checker.format, self.receiver.ledger.job.timeout
        if self.joined_at < math.inf:
            format.pass_over(self.passed_over)
            self.passed_over = 0
            if replies := format.replies():
                self.send(replies)
        elif self.checker.zero is None and now - self.dialled > timeout:
            raise silence(format.awaited, timeout)
        elif now - self.dialled > timeout * KEY_PATIENCE:
            raise silence("key frame", timeout * KEY_PATIENCE)

    def send(self, data: bytes = b"") -> None:
        if self.connection is not None:
            self.connection.send(data)

    def newest(self) -> dict[int, float]:
        return self.checker.newest_at(self.place)

    def calls(self) -> list[Call]:
        return [self.connection.call] if self.connection else []

    def close(self) -> None:
        self.checker.on_frames = None  # which refers back to this
        if self.connection is not None:
            del self.receiver.viewers[self.connection.fd]
            self.socket.close()
            self.connection = None


class Receiver:
    """Reads for all such viewers of a process."""

    def __init__(self, poller: select.epoll, ledger: Ledger) -> None:
        self.poller, self.ledger = poller, ledger
        self.viewers: dict[int, Continuous] = {}
        self._buffer = bytearray(READ_SIZE)
        self._view = memoryview(self._buffer)
        self._slow: deque[tuple[float, Continuous]] = deque()
        self._skimming: deque[tuple[float, Continuous]] = deque()

    def work(self, now: float) -> bool:
        """True if more is due."""
        for queue, interval, read in (
            (self._slow, SLOW_INTERVAL, self._read_slowly),
            (self._skimming, SKIM_INTERVAL, self._skim),
        ):
            for _ in range(TIMERS_PER_TURN):
                if not queue or queue[0][0] > now:
                    break
                if (viewer := queue.popleft()[1]).connection is None:
                    continue
                queue.append((now + interval, viewer))
                try:
                    with contextlib.suppress(BlockingIOError):
                        read(viewer, now)
                except FAULTS as fault:
                    self.ledger.lose(viewer, fault)
        return any(queue and queue[0][0] <= now for queue in (self._slow, self._skimming))

    def serve(self, ready: dict[int, int], now: float) -> None:
        """The hot loop. A read that follows a known Step calls no Python function."""
        viewers, buffer, sample = self.viewers, self._buffer, self.ledger.sample
        is_foreign = not self.ledger.job.is_ours
        steps: dict[Step, int] = {}
        for fd in ready:
            viewer = viewers[fd]
            try:
                try:
                    size = viewer.socket.recv_into(buffer)
                except BlockingIOError:
                    viewer.send()
                    continue
                step = viewer.place.steps.get(size)
                if step is not None and buffer.startswith(step.data):
                    viewer.passed_over += size
                else:
                    step = self._parse(viewer, size, now)
                    if viewer.habit is not Habit.NORMAL:
                        self._take_apart(viewer, step, now)
                        continue
            except FAULTS as fault:
                self.ledger.lose(viewer, fault)
                continue
            if now - viewer.media > viewer.most_lag:
                viewer.rebuffer(now, step.advance, sample.healthy)
            viewer.place = step.place
            viewer.media += step.advance
            steps[step] = steps.get(step, 0) + 1
            if is_foreign and step.frames:
                viewer.time_by_media_clock(now, step, sample.delays)
        self.ledger.tally_timed(steps)

    def _parse(self, viewer: Continuous, size: int, now: float) -> Step:
        if not size or (viewer.habit is Habit.SKIMMING and viewer.joined_at < math.inf):
            raise EOFError  # nothing else wakes a skimming viewer
        checker, is_settled = viewer.checker, now - viewer.joined_at > CATCHING_UP
        may_share = is_settled and viewer.habit is Habit.NORMAL
        if viewer.habit is Habit.SKIMMING:
            step = self._read_up_to_key(viewer, size)
        else:
            step = checker.read(bytes(self._view[:size]), viewer.place, viewer.media, may_share)
        if step.gaps or step.corrupt:
            self.ledger.faults(viewer, step)
        if not is_settled and checker.has_key:
            if viewer.joined_at == math.inf:
                self._join(viewer, now)
            if viewer.habit in (
                Habit.NORMAL,
                Habit.SLOW,
            ):  # a busy decoder is not the server's fault
                lag = now - viewer.media - step.advance
                viewer.most_lag = min(viewer.most_lag, lag + viewer.buffer)
        if replies := checker.format.replies():
            viewer.send(replies)
        return step

    def _read_up_to_key(self, viewer: Continuous, size: int) -> Step:
        """The rest of the server's cache would cost more to check than the whole join."""
        for at in range(0, size, SLOW_READ):
            end = min(size, at + SLOW_READ)
            step = viewer.checker.read(bytes(self._view[at:end]), ALONE, viewer.media, False)
            if viewer.checker.has_key:
                break
        viewer.passed_over += size - end
        return step

    def _join(self, viewer: Continuous, now: float) -> None:
        self.ledger.join(viewer, now)
        if viewer.connection and viewer.habit not in (Habit.NORMAL, Habit.DECODING):
            viewer.connection.reads = False
            viewer.send()
        if viewer.habit is Habit.SLOW:
            self._slow.append((now + SLOW_INTERVAL, viewer))
        elif viewer.habit is Habit.SKIMMING:
            self._skimming.append((now + SKIM_INTERVAL, viewer))

    def _take_apart(self, viewer: Continuous, step: Step, now: float) -> None:
        if now - viewer.media > viewer.most_lag:
            viewer.rebuffer(now, step.advance, self.ledger.counts(viewer))
        viewer.media += step.advance
        viewer.jumped += step.jumped
        self.ledger.tally(viewer, step)

    def _read_slowly(self, viewer: Continuous, now: float) -> None:
        while viewer.media - viewer.jumped < (now - viewer.joined_at) * SLOW_SPEED:
            size = viewer.socket.recv_into(self._buffer, SLOW_READ)
            self._take_apart(viewer, self._parse(viewer, size, now), now)

    def _skim(self, viewer: Continuous, _now: float) -> None:
        while size := viewer.socket.recv_into(self._buffer, 0, socket.MSG_TRUNC):
            viewer.passed_over += size
            self.ledger.sample.healthy.bytes += size
        raise EOFError
