"""Decides what an HLS viewer asks for next, and plays what comes."""

import heapq
import itertools
import math
import select
from collections.abc import Callable

from fanout.errors import PeerError
from fanout.media.frame import AUDIO, VIDEO
from fanout.rtmp.client import StatusError
from loadgen.connection import FAULTS, silence
from loadgen.formats.http import Response
from loadgen.formats.mp4 import Mp4
from loadgen.formats.ts import Ts
from loadgen.hls import playlist
from loadgen.hls.fetcher import Fetcher, Url
from loadgen.hls.rendition import HOLD_BACK, Rendition
from loadgen.ledger import Ledger
from loadgen.messages import Call, Gap, Habit, Seat
from loadgen.trail import Step
from loadgen.viewer import KEY_PATIENCE, SLOW_INTERVAL, SLOW_SPEED, TIMERS_PER_TURN, Viewer

READ_SIZE = 256 << 10
GONE = (404, 410)

Taker = Callable[["Player", Rendition, Response, bytes, float], None]


class Player(Viewer):
    def __init__(self, players: Players, seat: Seat, now: float) -> None:
        job = players.ledger.job
        super().__init__(job, seat, now)
        self._players, self._ledger = players, players.ledger
        self.fetcher = Fetcher(players.poller, self.target, self.is_impaired)
        first = Rendition(Url(self.target.address, self.target.path(seat.stream, job.streams)))
        self._renditions, self._is_variant = [first], False
        self._awaited: tuple[Taker, Rendition] = Player._take_playlist, first
        self._asked_at = now
        self._byte_rates: dict[Url, float] = {}
        """Of each rendition's last segment, per ms."""
        self.fd, self.is_closed, self.wake_at = -1, False, math.inf

    def dial(self) -> None:
        self._ask_next(self.dialled)
        self._players.track(self)

    def review(self, now: float) -> None:
        # The first playlist may have to wait for key frames.
        patience = self._ledger.job.timeout * KEY_PATIENCE
        if self.joined_at == math.inf and now - self.dialled > patience:
            raise silence("media", patience)

    def newest(self) -> dict[int, float]:
        known = [r.checker.newest_at(r.place) for r in self._renditions if r.checker]
        return {kind: max((each[kind] for each in known), default=0) for kind in (AUDIO, VIDEO)}

    def calls(self) -> list[Call]:
        return list(self.fetcher.calls)

    def close(self) -> None:
        self.is_closed = True
        self.fetcher.close()
        self._players.track(self)
        for rendition in self._renditions:
            rendition.checker = None  # a decoder refers back to this

    def attend(self, buffer: memoryview, now: float, is_readable: bool) -> None:
        """Act on its socket, or on its timer. Raises the FAULTS."""
        fetcher, is_held_back = self.fetcher, self.is_impaired and self.joined_at < math.inf
        if is_held_back and not is_readable:
            allowance = sum(self._byte_rates.values()) * SLOW_SPEED * SLOW_INTERVAL
            buffer, is_readable = buffer[: 1 + int(allowance)], self.habit is Habit.SLOW
        elif is_held_back and self.habit is Habit.FROZEN:
            raise EOFError  # nothing else wakes it
        if is_readable and (answer := fetcher.read(buffer)):
            take, rendition = self._awaited
            take(self, rendition, *answer, now)
        if fetcher.response is None:
            self._ask_next(now)
        if self.is_impaired and self.joined_at < math.inf:
            if (connection := fetcher.connection) and not connection.unsent:
                connection.reads = False
                connection.send()
            if self.habit is Habit.SLOW:
                self._players.wake(self, now + SLOW_INTERVAL)

    def _ask_next(self, now: float) -> None:
        stalest = min(self._renditions, key=lambda rendition: rendition.poll_at)
        behind = [rendition for rendition in self._renditions if rendition.queue]
        has_ended = stalest.playlist is not None and stalest.playlist.has_ended
        # Or a player that is short of CPU would do nothing but poll.
        is_segments_turn = behind and self._awaited[0] is not Player._take_segment
        is_known = stalest.playlist is not None
        if stalest.poll_at <= now and not has_ended and not (is_segments_turn and is_known):
            self._ask(stalest.url, Player._take_playlist, stalest, now)
        elif behind:
            rendition = min(behind, key=lambda rendition: rendition.buffered)
            segment = rendition.queue[0]
            if segment.init and segment.init != rendition.init_uri:
                self._ask(rendition.url.join(segment.init), Player._take_init, rendition, now)
            else:
                self._ask(rendition.url.join(segment.uri), Player._take_segment, rendition, now)
        elif has_ended:
            raise StatusError("that the stream has ended")
        else:
            self._players.wake(self, stalest.poll_at)

    def _ask(self, url: Url, take: Taker, rendition: Rendition, now: float) -> None:
        self._awaited, self._asked_at = (take, rendition), now
        self.fetcher.get(url, self.habit is Habit.SKIMMING and take is Player._take_segment)

    def _take_playlist(self, rendition: Rendition, answer: Response, body: bytes, _: float) -> None:
        answer.expect_success()
        found, rendition.url = playlist.parse(body), self.fetcher.url
        if isinstance(found, playlist.Media):
            rendition.update(found, self._asked_at)
            self.buffer = max(self._ledger.job.buffer, HOLD_BACK * found.target_duration)
        elif self._is_variant:
            raise PeerError("a multivariant playlist came in place of a media playlist")
        else:
            self._renditions = [Rendition(rendition.url.join(uri)) for uri in found.uris]
        self._is_variant = True

    def _take_init(self, rendition: Rendition, answer: Response, body: bytes, _: float) -> None:
        if not self._skips(rendition, answer):
            rendition.init_uri, rendition.init = rendition.queue[0].init, body

    def _take_segment(
        self, rendition: Rendition, answer: Response, body: bytes, now: float
    ) -> None:
        if self._skips(rendition, answer):
            return
        expected, segment, ledger = rendition.next_sequence, rendition.pass_segment(), self._ledger
        if self.habit is Habit.SKIMMING:
            step = Step(b"", 0)
            step.gaps = [Gap()] * (segment.sequence != expected)
            rendition.buffered += segment.duration
            ledger.faults(self, step)
            self._play(step, now)
            return
        if (checker := rendition.checker) is None:
            checker = rendition.checker = ledger.checker(self, Mp4() if segment.init else Ts())
        step = rendition.check(checker, segment, body, self.habit is Habit.NORMAL)
        ledger.faults(self, step)
        if self.is_impaired:
            self._byte_rates[rendition.url] = len(body) / segment.duration
        self._play(step, now)

    def _skips(self, rendition: Rendition, answer: Response) -> bool:
        """A player that has begun passes over a segment that is gone, which shows as a gap."""
        if answer.status in GONE and self.joined_at < math.inf:
            rendition.pass_segment()
            return True
        answer.expect_success()
        return False

    def _play(self, step: Step, now: float) -> None:
        ledger, renditions = self._ledger, self._renditions
        advance = min(rendition.buffered for rendition in renditions) - self.media
        if now - self.media > self.most_lag:
            self.rebuffer(now, advance, ledger.counts(self))
        self.media += advance
        skims = self.habit is Habit.SKIMMING
        if self.joined_at == math.inf and (
            skims or all(r.checker and r.checker.has_key for r in renditions)
        ):
            ledger.join(self, now)
            if self.habit in (Habit.NORMAL, Habit.SLOW, Habit.SKIMMING):
                self.most_lag = now + renditions[0].start_delay
        if self.habit is not Habit.NORMAL:
            ledger.tally(self, step)
            return
        ledger.tally_timed({step: 1})
        if advance and not ledger.job.is_ours:
            self.time_by_media_clock(now, step, ledger.sample.delays)


class Players:
    """Passes sockets and timers to the HLS viewers of a process."""

    def __init__(self, poller: select.epoll, ledger: Ledger) -> None:
        self.poller, self.ledger = poller, ledger
        self._by_fd: dict[int, Player] = {}
        self._timers: list[tuple[float, int, Player]] = []
        self._order = itertools.count()
        self._buffer = memoryview(bytearray(READ_SIZE))

    def work(self, now: float) -> bool:
        """True if more may be due."""
        timers = self._timers
        for _ in range(TIMERS_PER_TURN):
            if not timers or timers[0][0] > now:
                return False
            due, _, player = heapq.heappop(timers)
            if due == player.wake_at and not player.is_closed:
                player.wake_at = math.inf
                self._attend(player, now, is_readable=False)
        return True

    def serve(self, ready: dict[int, int], now: float) -> None:
        """Takes its own descriptors out of `ready`."""
        for fd in ready.keys() & self._by_fd.keys() if self._by_fd else ():
            del ready[fd]
            self._attend(self._by_fd[fd], now, is_readable=True)

    def wake(self, player: Player, at: float) -> None:
        if at < player.wake_at:
            player.wake_at = at
            heapq.heappush(self._timers, (at, next(self._order), player))

    def track(self, player: Player) -> None:
        """Call this when its connection may have changed."""
        connection = player.fetcher.connection
        if (fd := connection.fd if connection else -1) != player.fd:
            self._by_fd.pop(player.fd, None)
            player.fd = fd
            if connection:
                self._by_fd[fd] = player

    def _attend(self, player: Player, now: float, is_readable: bool) -> None:
        try:
            player.attend(self._buffer, now, is_readable)
        except FAULTS as fault:
            self.ledger.lose(player, fault)
        self.track(player)
