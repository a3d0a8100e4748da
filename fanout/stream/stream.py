"""The actor that stands between a stream's publisher and the Writers."""

import logging
import time
from time import monotonic

from actors import Down, Ref, Timer, handles
from actors.reloading import Reloadable
from fanout.board import Column
from fanout.context.context import Context
from fanout.errors import BusyError
from fanout.feed.batch import Batch
from fanout.feed.messages import (
    Audience,
    Borrowed,
    Claim,
    Dismiss,
    Downstream,
    Frames,
    Grant,
    Handover,
    IsOnAir,
    OffAir,
    Resume,
    Snapshot,
    Subscribe,
    Unsubscribe,
    Verdict,
    Withdraw,
)
from fanout.feed.reel import Reel
from fanout.feed.subscribers import PACE_EVERY, Subscribers
from fanout.handlers import api
from fanout.handlers.frames import filtered
from fanout.handlers.hooks import Hooks
from fanout.recording.selection import has_file_source, has_recordable_fallback
from fanout.relay.relays import Relays
from fanout.stream.batcher import Batcher

log = logging.getLogger("fanout")
SILENCE = 3.0
"""A publisher that has sent no frame for this long gives way to a new one."""
PROOF_OF_LIFE = 1.0
"""One that still sends this long after a rival came is live, and not just closing."""
UNUSED_LIFETIME = 5.0
FALLBACK_AFTER, REVIEW_EVERY = 2.0, 1.0
MIN_FALLBACK_TIMEOUT = 5.0
"""A recording waits this many seconds for fallback frames, or `grace` if that is longer."""


class Began:
    pass


class Review:
    pass


class Check:
    pass


class Stream(Reloadable[Hooks]):
    """Lives while it has a publisher, subscribers or rules, and for a grace period after."""

    kind = "stream"

    def __init__(self, name: str, context: Context) -> None:
        super().__init__(context.hooks, name)
        self.context, self.settings, self._gate = context, context.settings, context.gate
        self.handle: api.Stream | None = None
        """What handlers see, from the first publisher until the grace period ends."""
        self.publisher: Ref | None = None
        self.batcher: Batcher | None = None
        self.reel = Reel()
        self.subscribers = Subscribers(self)
        self.has_dropped = False
        """Whether `on_frame` has dropped a frame since the probe last looked."""
        self.relays: Relays | None = None
        self.is_borrowing = False
        """Whether its viewers see the fallback."""
        self.is_looped = False
        """Whether its publisher is a looped file."""
        self._recording_deadline = 0.0
        """When its recording ends, unless a publisher or a recordable fallback frame arrives."""
        self._is_dormant = False
        self._claimed_at = 0.0
        self._lingering = True
        self._timer: Timer = self.after(UNUSED_LIFETIME, Check())

    @property
    def has_recordable_input(self) -> bool:
        """Whether it has a publisher, or a recordable fallback is live or awaited."""
        return self.batcher is not None or monotonic() < self._recording_deadline

    def inherit(
        self,
        batcher: Batcher | None,
        batches: list[Batch],
        borrows: bool,
        handle: api.Stream | None,
    ) -> None:
        """From the old code, before it is launched. It does nothing until `Resume`."""
        self.batcher, self.is_borrowing, self.handle = batcher, borrows, handle
        self._gate.row[Column.STREAMS] += handle is not None
        self._is_dormant, self._claimed_at = True, monotonic() - SILENCE
        self._timer.cancel()
        self.is_looped = batcher is not None and has_file_source(self.settings, self.name)
        if borrows:
            self._await_fallback_frames()
        for batch in batches:
            self.reel.add(batch)

    @handles(Resume)
    def _resume(self, resume: Resume) -> None:
        self._is_dormant = False
        self._check_after(self.settings.idle_timeout if self.batcher else self.settings.grace)
        has_publisher = resume.has_publisher or self.publisher is not None  # one may have just come
        self.is_looped &= not has_publisher  # an upgrade never hands over a file source
        is_recorded = self in self.context.archive.recorders
        if (
            self.batcher is None
            and is_recorded
            and has_recordable_fallback(self.settings, self.name)
        ):
            self._await_fallback_frames()
        if self.batcher is not None and not has_publisher:
            self._go_off_air()
        if self.relays is not None:
            self.relays.inherit(resume.relays)
        self._review()

    def on_start(self) -> None:
        settings = self.settings
        if self.relays is None and (settings.origin or self.name in settings.streams):
            self.relays = Relays(self.context, self.ref, self.name)
            self.every(REVIEW_EVERY, Review())
        self._review()

    @handles(Frames)
    def _relay(self, message: Frames) -> None:
        batcher = self.batcher
        if batcher is None or message.take != batcher.take:
            return
        stretch = message.stretch
        if "on_frame" in self.code.functions and self.handle is not None:
            frames = stretch.unpack() if stretch else message.frames
            passed = filtered(self.code, self.handle, frames)
            self.has_dropped |= len(passed) < len(frames)
            batches = batcher.add(passed, monotonic())
        elif stretch is None:
            batches = batcher.add(message.frames, monotonic())
        else:
            batches = batcher.add_stretch(stretch, monotonic())
        for batch in batches:
            if self.is_borrowing:
                if batch.headers is None:
                    continue
                self.is_borrowing = False
                self._review()
            elif batch.number == 1 and self.relays is not None:
                self._review()
            self._send(batch)

    @handles(Borrowed)
    def _borrow(self, borrowed: Borrowed) -> None:
        if self.relays is None or not self.relays.has(borrowed.lender) or not self._is_away():
            return
        if borrowed.batch is None:
            self._stop_borrowing()
        elif self.is_borrowing or borrowed.batch.headers is not None:
            self.is_borrowing = True
            self._send(borrowed.batch)
            if not has_file_source(self.settings, borrowed.batch.source):
                self._await_fallback_frames()
                if borrowed.batch.headers is not None:
                    self.context.archive.update_recorder(self)

    @handles(Review)
    def _review(self, _: Review | None = None) -> None:
        if (relays := self.relays) is not None and not self._is_dormant:
            audience = self.subscribers
            relays.has_published |= self._has_publisher_frames() and not self.is_borrowing
            if self._recording_deadline and not self.has_recordable_input:
                self._recording_deadline = 0.0
                self.context.archive.end(self)
            is_away, is_recorded = self._is_away(), self._is_fallback_recorded()
            relays.review(self.publisher, is_away, audience.viewers, audience.writes, is_recorded)
            if not relays.has_stand_in():
                self._stop_borrowing()
            self._exit_if_unused()

    @handles(Withdraw)
    def _withdraw(self, message: Withdraw) -> None:
        if self.batcher is not None and message.take == self.batcher.take:
            self._go_off_air()
        has_fallback = self.relays is not None and self.relays.rules.fallback
        is_hopeless = message.is_forbidden or (message.is_refused and self.handle is None)
        if is_hopeless and self.batcher is None and not has_fallback:
            self.subscribers.tell(OffAir(self.name, for_good=True))

    @handles(Downstream)
    def _note_edge(self, edge: Downstream) -> None:
        if self.relays is not None:
            self.relays.downstream.present[edge.viewer] = edge.edges
            self.monitor(edge.viewer)

    @handles(Claim)
    def _claim(self, claim: Claim) -> Grant:
        if self.handle is None:
            try:
                self._gate.check_stream()
            except BusyError as error:
                return Grant(Verdict.REFUSED, reason=str(error))
        if self.batcher is not None:
            if self.batcher.heard_at > claim.first_asked_at + PROOF_OF_LIFE:
                return Grant(Verdict.REFUSED)
            if self._silent_for() < SILENCE:
                return Grant(Verdict.WAIT)
            self._dismiss_publisher("a new publisher took over from this silent one")
        is_looped = self.relays is not None and self.relays.is_file_source(claim.publisher)
        if self.context.archive.holds_up(self, claim.first_asked_at, is_looped):
            return Grant(Verdict.SOON)
        self.batcher, self._claimed_at = Batcher(self.name, time.monotonic_ns()), monotonic()
        self.is_looped = is_looped
        self.context.archive.update_recorder(self)
        self._attach(claim.publisher)
        self._check_after(self.settings.idle_timeout)
        log.info("%s is on air", self.name)
        if self.handle is None:
            self.handle = api.Stream(self.name)
            self._gate.row[Column.STREAMS] += 1
            self.mailbox.jump_queue(Began())  # after the answer, so the encoder need not wait
        return Grant(Verdict.GRANTED, self.batcher.take)

    @handles(Handover)
    def _hand_over(self, handover: Handover) -> None:
        if self.batcher is not None and handover.take == self.batcher.take:
            self._attach(handover.publisher)
        elif handover.publisher is not None:
            handover.publisher.tell(Dismiss("a new publisher took over"))

    @handles(Subscribe)
    def _subscribe(self, message: Subscribe) -> None:
        self.subscribers.add(message, Snapshot(self.name, self.reel.since_start()))
        self._report_audience()
        self._review()

    @handles(Unsubscribe)
    def _unsubscribe(self, message: Unsubscribe) -> None:
        self.subscribers.remove(message.subscriber)
        self._report_audience()
        self._exit_if_unused()

    @handles(IsOnAir)
    def _is_on_air(self, question: IsOnAir) -> bool | None:
        if self.batcher is not None or self.is_borrowing:
            return True
        if self.relays is None or not question.wake:
            return False
        self.relays.want()
        self._review()
        return None if self._is_dormant or self.relays.is_coming() else False

    @handles(Check)
    def _check(self, _: Check) -> None:
        if self.batcher is None:
            self._lingering = False
            self._end_for_handlers()
            self._exit_if_unused()
        elif (left := self.settings.idle_timeout - self._silent_for()) > 0:
            self._check_after(left)
        else:
            self._dismiss_publisher(f"no frame came for {self.settings.idle_timeout:g} s")

    @handles(Dismiss)
    def _stop_for_good(self, message: Dismiss) -> None:
        self._dismiss_publisher(message.reason)
        self.subscribers.tell(OffAir(self.name, for_good=True))
        self.exit()

    @handles(Began)
    def _began(self, _: Began) -> None:
        self.code.notify("on_stream_start", self.handle)

    def on_code_change(self) -> None:
        if self.handle is not None:
            self.handle.state = self.code.changed(self.handle.state)
        self.on_start()

    def on_stop(self) -> None:
        if self.relays is not None:
            self.relays.stop()
        self._end_for_handlers()

    def bytes_held(self) -> int:
        waiting = [letter[0] for letter in self.mailbox.letters if isinstance(letter[0], Frames)]
        return self.reel.size + sum(frames.size for frames in waiting)

    def on_down(self, down: Down) -> None:
        if down.ref == self.publisher:
            self._go_off_air()
        elif self.relays is not None and down.ref in self.relays.downstream.present:
            self.relays.downstream.remove(down.ref)
        else:
            self._unsubscribe(Unsubscribe(down.ref))

    def _send(self, batch: Batch) -> None:
        reel = self.reel
        reel.add(batch)
        if batch.headers is not None:
            reel.trim(reel.end)
        elif reel.start is None:
            if len(reel.batches) > 1:
                log.warning("%s lacks key frames: joiners wait for the next", self.name)
            reel.trim(reel.end)
        if batch.number % PACE_EVERY:
            for subscriber in self.subscribers:
                subscriber.tell(batch)
        else:
            self.subscribers.tell_and_pace(batch)

    def _is_away(self) -> bool:
        batcher = self.batcher
        if batcher is None or not batcher.number or self.is_borrowing:
            return True
        return monotonic() > batcher.heard_at + FALLBACK_AFTER

    def _has_publisher_frames(self) -> bool:
        return self.batcher is not None and self.batcher.number > 0

    def _is_fallback_recorded(self) -> bool:
        """Whether a recording needs the fallback: its own, or that of a stream it covers for."""
        if not self.subscribers.are_patient:  # includes the fallback relay of another stream
            return True
        # A publisher that has yet to send its first frame is not an outage.
        has_started = self._has_publisher_frames() or monotonic() < self._recording_deadline
        return has_started and self in self.context.archive.recorders

    def _await_fallback_frames(self) -> None:
        self._recording_deadline = monotonic() + max(self.settings.grace, MIN_FALLBACK_TIMEOUT)

    def _stop_borrowing(self) -> None:
        if self.is_borrowing:
            self.is_borrowing = False
            self._fall_silent()

    def _fall_silent(self) -> None:
        self.reel = Reel()
        self.subscribers.tell(OffAir(self.name))

    def _end_for_handlers(self) -> None:
        handle, self.handle = self.handle, None
        if handle is not None:
            self._gate.row[Column.STREAMS] -= 1
            self.code.notify("on_stream_stop", handle)

    def _silent_for(self) -> float:
        return monotonic() - max(self._claimed_at, self.batcher.heard_at if self.batcher else 0)

    def _attach(self, publisher: Ref | None) -> None:
        if self.publisher is not None:
            self.demonitor(self.publisher)
        self.publisher = publisher
        if publisher is not None:
            self.monitor(publisher)
            self._report_audience()

    def _dismiss_publisher(self, reason: str) -> None:
        if self.publisher is not None:
            self.publisher.tell(Dismiss(reason))
        self._go_off_air()

    def _go_off_air(self) -> None:
        log.info("%s is off air", self.name)
        self._attach(None)
        is_recorded = self._has_publisher_frames() and self in self.context.archive.recorders
        if is_recorded and has_recordable_fallback(self.settings, self.name):
            self._await_fallback_frames()
        self.batcher, self._lingering, self.is_looped = None, True, False
        self._check_after(self.settings.grace)
        if not self.is_borrowing:
            self._fall_silent()
        if self.relays is not None:
            self.mailbox.signal(Review())
        if not self.has_recordable_input:
            self._recording_deadline = 0.0
            self.context.archive.end(self)

    def _report_audience(self) -> None:
        if self.publisher is not None:
            self.publisher.tell(Audience(self.subscribers.writes, self.subscribers.are_patient))

    def _check_after(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = self.after(seconds, Check())

    def _exit_if_unused(self) -> None:
        is_used = self.batcher is not None or self.subscribers or self._lingering
        if not is_used and not (self.relays and self.relays.is_needed()):
            self.exit()
