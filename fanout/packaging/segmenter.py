"""Packages a stream as segments, cut at key frames."""

import contextlib
import copy
import secrets
import time

from msgspec.structs import replace

from actors import handles
from fanout.feed.batch import Batch
from fanout.feed.formats import SEGMENTS
from fanout.feed.messages import OffAir, Subscribe, Unsubscribe
from fanout.kept import Kept
from fanout.packaging.codecs import CodecError
from fanout.packaging.lineup import Lineup, Piece
from fanout.packaging.mp4 import Fragmenter
from fanout.packaging.packager import Packager
from fanout.packaging.segments import Bequest, Leave, Left, Run, Segment, Segments, Window
from fanout.packaging.track import Sample
from fanout.settings import Settings

SHORTEST, LONGEST = 0.9, 20.0
LARGEST = 16 << 20
"""A segment that reaches this, or `LONGEST` seconds, is cut without waiting for a key frame."""
PUT_OFF_BATCHES, PUT_OFF_BATCH_SIZE, PUT_OFF_MS = 50, 256 << 10, 2500
FIRST_RUN_TIMEOUT = 5.0
EPOCH = 1_767_225_600
NUMBERS_PER_SECOND = 2


class GraceOver:
    pass


class Segmenter(Packager):
    writes, is_patient = 6, True
    _window: Kept[Window]
    _number: Kept[int]
    _run_number: Kept[int]
    _fragmenter: Kept[Fragmenter | None]
    _run: Kept[Run | None]
    _samples: Kept[list[Sample]]
    _size: Kept[int]
    _seconds: Kept[float]
    _target: Kept[int]
    _has_ended: Kept[bool]
    _put_off: Kept[list[Batch]]

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, SEGMENTS)
        self._settings, self._window = settings, Window()
        # Numbers must never go back, not even after a restart, so they start from the date.
        self._number = self._run_number = max(0, int(NUMBERS_PER_SECOND * (time.time() - EPOCH)))
        self._fragmenter = None
        self._run = None
        self._samples = []
        self._size, self._seconds, self._target = 0, 0.0, 1
        self._has_ended = False
        self._put_off = []
        self._grace = self.after(max(settings.grace, FIRST_RUN_TIMEOUT), GraceOver())

    def on_start(self) -> None:
        if self.runs.lineup is not None:  # it has taken over in an upgrade
            self._grace.cancel()

    def on_batch(self, batch: Batch) -> None:
        """No segment ends before a key frame, and its frames are far cheaper all in one go."""
        (waiting := self._put_off).append(batch)
        if (
            batch.headers is not None
            or self.runs.lineup is None
            or len(waiting) >= PUT_OFF_BATCHES
            or len(batch.chunks) >= PUT_OFF_BATCH_SIZE
            or batch.end - waiting[0].end >= PUT_OFF_MS
        ):
            self.catch_up()

    def catch_up(self) -> None:
        waiting, self._put_off = self._put_off, []
        for batch in waiting:
            super().on_batch(batch)

    def open_run(self, lineup: Lineup) -> str:
        self._grace.cancel()
        self._samples, self._size, self._seconds = [], 0, 0.0
        fragmenter = self._fragmenter = Fragmenter(lineup, self._fragmenter)
        if self._window:
            self._run_number = self._window[-1].run.number + 1
        name, number = secrets.token_hex(4), self._run_number
        init, codecs = fragmenter.init, fragmenter.codecs
        self._run = Run(name, number, init, codecs, lineup.is_seamless, lineup.source)
        return "video/mp4"

    def pack(self, piece: Piece | None) -> None:
        assert self._fragmenter is not None
        remuxer = self._fragmenter.remuxer
        lead, track = next(iter(remuxer.tracks.items()))
        for samples, starts in remuxer.add(piece) if piece else remuxer.finish():
            if self._seconds >= (SHORTEST if starts else LONGEST) or self._size >= LARGEST:
                self._cut()
            self._samples += samples
            self._size += sum([len(sample.data) for sample in samples])
            self._seconds += sum([one.duration for one in samples if one.kind == lead]) / track.rate
        if piece is None and track.last is not None:
            # Sound may have gone on for seconds after the last picture.
            ends = (one.last.dts / one.rate for one in remuxer.tracks.values() if one.last)
            if (overhang := max(ends) - track.last.dts / track.rate) >= SHORTEST:
                self._seconds += overhang
        # The key frame that waits for its duration already tells that this segment is whole.
        if piece is None or (track.last and track.last.starts and self._seconds >= SHORTEST):
            self._cut()

    def snapshot_for(self, subscribe: Subscribe) -> Segments:
        return self._state()

    def on_off_air(self, for_good: bool) -> None:
        for subscriber, subscription in self.subscribers.items():
            if subscription.is_patient:  # a Recorder, which completes its file
                subscriber.tell(OffAir(self.feed))
        self._grace.cancel()
        if for_good:
            self._end(GraceOver())  # not by a timer, which the Stream's own end would put off
        else:
            self._grace = self.after(self._settings.grace, GraceOver())

    def bytes_held(self) -> int:
        return self._window.size() + self._size + sum(len(one.chunks) for one in self._put_off)

    @handles(GraceOver)
    def _end(self, _: GraceOver) -> None:
        self._has_ended = True
        self.subscribers.tell(self._state())

    @handles(Bequest)
    def _carry_on(self, bequest: Bequest) -> None:
        if self._window:
            return
        self._window, last = Window(bequest.recent), bequest.recent[-1]
        self._number, self._target, self._run_number = last.number, last.target, last.run.number + 1
        if self._run is not None:
            self._run = replace(self._run, number=self._run_number)
        self.subscribers.tell(self._state())

    @handles(Leave)
    def _see_off(self, leave: Leave) -> None:
        self.catch_up()
        self.carry_out(self.runs.decide())
        if self.description is not None and not self.description.refusal:
            with contextlib.suppress(CodecError):
                if segment := self._unfinished():
                    leave.subscriber.tell(segment)
        leave.subscriber.tell(Left())
        self._unsubscribe(Unsubscribe(leave.subscriber))

    def _unfinished(self) -> Segment | None:
        """It is made of copies, so that the other subscribers still get the whole segment."""
        assert self._fragmenter is not None
        assert self._run is not None
        remuxer = self._fragmenter.remuxer
        lead, track = next(iter(remuxer.tracks.items()))
        held_back = [sample for samples, _ in remuxer.finish() for sample in samples]
        samples = [copy.copy(sample) for sample in self._samples + held_back]
        if not (leading := [sample for sample in samples if sample.kind == lead]):
            return None
        data = self._fragmenter.fragment(samples)
        seconds = sum(sample.duration for sample in leading) / track.rate
        began_at, starts = time.time() - seconds, leading[0].starts
        return Segment(self._run, self._number + 1, data, seconds, began_at, starts, self._target)

    def _state(self) -> Segments:
        refusal = self.description.refusal if self.description else ""
        return Segments(list(self._window), self._has_ended, refusal)

    def _cut(self) -> None:
        samples, seconds = self._samples, self._seconds
        self._samples, self._size, self._seconds = [], 0, 0.0
        if not samples or self._fragmenter is None or self._run is None:
            return
        lead = next(iter(self._fragmenter.remuxer.tracks))
        starts = next((sample.starts for sample in samples if sample.kind == lead), False)
        data = self._fragmenter.fragment(samples)
        if self._has_ended:
            self._has_ended, self._target = False, 1
            self._window.clear()
        self._number, self._target = self._number + 1, max(self._target, int(seconds + 0.5))
        last = self._window[-1] if self._window else None
        began_at = time.time() - seconds
        if last is not None and last.run == self._run:
            began_at = last.began_at + last.duration
        segment = Segment(self._run, self._number, data, seconds, began_at, starts, self._target)
        self._window.add(segment)
        if self.subscribers.are_patient:  # they are Recorders, which ask for no old segment
            self._window.keep_listed_only()
        self.subscribers.tell(segment)
