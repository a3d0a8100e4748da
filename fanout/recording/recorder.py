"""Follows a stream's segments, and hands them to a Filer."""

import contextlib
import logging
from typing import Protocol

from actors import ASK_ERRORS, Down, Ref, handles
from fanout.feed.follower import Follower
from fanout.feed.formats import SEGMENTS, feed_of
from fanout.feed.messages import IsOnAir, OffAir
from fanout.feed.subscribers import Subscribers
from fanout.packaging.segments import Leave, Left, Segment, Segments
from fanout.recording.filer import CompleteFile, Filer
from fanout.recording.queues import Queues
from fanout.recording.selection import has_file_source

log = logging.getLogger("fanout")
PUBLISHER_TIMEOUT, LEAVE_TIMEOUT = 6.0, 30.0


class Recordable(Protocol):
    """What recording sees of a Stream."""

    name: str
    ref: Ref
    subscribers: Subscribers
    is_looped: bool
    """Whether its publisher is a looped file."""

    @property
    def has_recordable_input(self) -> bool:
        """Whether it has a publisher, or a recordable fallback is live or awaited."""


class Finish:
    """Record what the Stream has had so far, and end."""


class CheckPublisher:
    pass


class Recorder(Follower):
    """It never waits for the disk, so it can always decide what to drop."""

    kind = "recorder"
    mailbox_limit = 20_000
    is_patient = True

    def __init__(self, stream: Recordable, queues: Queues) -> None:
        super().__init__(stream.name, feed_of(stream.name, SEGMENTS))
        self.stream, self.filer = stream, Filer(stream.name, queues).launch()
        self.refusal, self._last_number = "", 0
        self._settings, self._root = queues.settings, queues.settings.record
        self._was_subscribed = self._is_leaving = False
        self._run_name, self._is_run_skipped = "", False
        self.monitor(stream.ref)
        self.monitor(self.filer.ref)
        self.after(PUBLISHER_TIMEOUT, CheckPublisher())

    @property
    def is_ready(self) -> bool:
        """Whether the Stream's next frame will reach it."""
        return self.is_subscribed and self.source in self.stream.subscribers

    @property
    def is_settled(self) -> bool:
        return self.is_subscribed and not self._is_leaving

    def on_down(self, down: Down) -> None:
        if down.ref == self.stream.ref:
            self._finish(Finish())
        elif down.ref == self.filer.ref or self._is_leaving:
            self.exit()
        else:
            super().on_down(down)

    def on_stop(self) -> None:
        self.filer.stop()

    @handles(Segments)
    def _catch_up(self, state: Segments) -> None:
        # What the first segmenter has is from before our time. A replacement's may be new.
        if self._was_subscribed and not self.is_subscribed:
            for segment in state.recent:
                if segment.number > self._last_number:
                    self._add(segment)
        self.is_subscribed = self._was_subscribed = True
        if state.refusal and state.refusal != self.refusal:
            log.warning("cannot record %s: %s", self.name, state.refusal)
        self.refusal = state.refusal

    @handles(Segment)
    def _add(self, segment: Segment) -> None:
        self.refusal, self._root = "", self._settings.record or self._root
        self._last_number = segment.number
        if (run := segment.run).name != self._run_name:  # per run, as a reload may remove a source
            self._run_name = run.name
            self._is_run_skipped = has_file_source(self._settings, run.source)
            if self._is_run_skipped:
                self.filer.ref.tell(CompleteFile())
        if not self._is_run_skipped:
            self.filer.offer(segment, self._root)

    @handles(OffAir)
    def _complete_file(self, _: OffAir) -> None:
        self.filer.ref.tell(CompleteFile())

    @handles(CheckPublisher)
    def _check_publisher(self, _: CheckPublisher) -> None:
        if not self.stream.has_recordable_input:  # the one that it was started for gave up
            self._finish(Finish())

    @handles(Finish)
    def _finish(self, _: Finish) -> None:
        if self._is_leaving:
            return
        self._is_leaving = True
        if self.stream.has_recordable_input:
            with contextlib.suppress(*ASK_ERRORS):  # the answer follows the frames that wait there
                self.stream.ref.ask(IsOnAir())
        if self.source is not None and self.source.tell(Leave(self.ref)):
            self.after(LEAVE_TIMEOUT, Left())
        else:
            self.exit()

    @handles(Left)
    def _end(self, _: Left) -> None:
        self.exit()
