"""Cuts a stream into runs, within which its tracks and codec headers stay the same."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fanout.feed.batch import SPLICE, Batch
from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.media.payload import glance_at, is_header, payload_of
from fanout.media.tags import Role
from fanout.packaging.recall import Recall

ZERO = 1000
"""Where the clock starts, in ms, so that nothing which decodes early has a negative time."""
DEADLINE, SHORT_DEADLINE = 1000, 200
"""How long a track may take to show up, in ms. The short one is for one that nothing hints at."""
SILENCE = 3000
"""Sound that has been away this long is no longer announced, since players would wait for it."""
LONGEST_REORDER = 1000
SHOWN_AT_ONCE = bytes(3)
"""The composition time of most pictures, in a classic tag."""


class Lineup(NamedTuple):
    """Opens a run. It is learnt from the media, as metadata often lies."""

    headers: list[Frame]
    firsts: dict[int, Frame]
    """The first frame of each track, video first."""
    is_seamless: bool
    """Whether the run before had the same publisher, and so the same clock."""
    source: str = ""
    """As `Batch.source`."""


class Piece(NamedTuple):
    frames: list[Frame]
    starts: bool
    """Whether a viewer can start from its first frame."""


Event = Lineup | Piece | None
"""None closes a run."""


@dataclass(slots=True)
class Runs:
    """Batches in, events out. All runs are on one clock, which goes on across publishers."""

    clock: int = ZERO - SPLICE
    """The latest time given out."""
    lineup: Lineup | None = None
    held: list[tuple[Batch, list[Frame]]] = field(default_factory=list)
    """From a key frame on, until the lineup is known."""
    _last: Batch | None = None
    _recall: Recall = field(default_factory=Recall)
    _offset: int | None = None
    _due_from: int | None = None
    """The time of the opening frame, for as long as sound from before it may still come."""
    _sound_at: int = -SILENCE
    _shown_at: int = 0
    """The latest time at which a picture is shown, which B-frames put past the clock."""

    def add(self, batch: Batch) -> list[Event]:
        last, events = self._last, []
        if last is None or batch.take != last.take:
            events += self.close()
        elif batch.number <= last.number:
            return []
        elif batch.number != last.number + 1:
            events += self._end_run()
            self._recall = Recall()
        self._last, frames = batch, batch.unpack()
        batch = self._recall.add(batch, frames)
        if batch.headers is not None and not self._fits(batch.headers, frames[0]):
            events += self.decide() if self._offset is not None else []
            events += self._end_run()
        self._sound_at = batch.times.get(AUDIO, self._sound_at)
        if self.lineup is not None:
            return [*events, self._piece(batch, frames)]
        if self.held or batch.headers is not None:
            self.held.append((batch, frames))
            if self._has_waited_enough(batch):
                events += self.decide()
        return events

    def decide(self) -> list[Event]:
        """Go by the tracks that have shown up so far."""
        held, self.held = self.held, []
        if not held:
            return []
        opening, first = held[0][0], held[0][1][0]
        is_seamless = self._offset is not None
        if not is_seamless:
            # A browser drops the pictures that a new one overlaps, and can stick in the hole.
            free_at = max(self.clock, self._shown_at - _reorder_delay(first))
            self._offset, self._due_from = free_at + SPLICE - first.time, first.time
        firsts: dict[int, Frame] = {}
        for _, frames in held:
            for frame in frames:
                if frame.kind not in firsts and frame.kind != DATA and not is_header(frame):
                    firsts[frame.kind] = frame
        if first.kind != VIDEO:
            firsts.pop(VIDEO, None)
        pieces = [self._piece(batch, frames) for batch, frames in held]
        tracks = dict(sorted(firsts.items(), reverse=True))
        self.lineup = Lineup(opening.headers or [], tracks, is_seamless, opening.source)
        return [self.lineup, *pieces]

    def close(self) -> list[Event]:
        """The publisher has gone."""
        events = self.decide() + self._end_run()
        self._offset, self._sound_at, self._recall = None, -SILENCE, Recall()
        return events

    def restart_at(self, clock: int) -> list[Event]:
        events = self.close()
        self.clock, self._shown_at, self._last = clock, 0, None
        return events

    def _end_run(self) -> list[Event]:
        lineup, self.lineup, self.held = self.lineup, None, []
        return [] if lineup is None else [None]

    def _fits(self, headers: list[Frame], first: Frame) -> bool:
        if self.lineup is None:
            return not self.held or self._matches(headers, first, self.held[0][1][0].kind == VIDEO)
        has_sound = first.kind == AUDIO or first.time - self._sound_at < SILENCE
        firsts = self.lineup.firsts
        return has_sound == (AUDIO in firsts) and self._matches(headers, first, VIDEO in firsts)

    def _matches(self, headers: list[Frame], first: Frame, has_video: bool) -> bool:
        known = self.lineup.headers if self.lineup else self.held[0][0].headers or []
        return has_video == (first.kind == VIDEO) and _of_codecs(headers) == _of_codecs(known)

    def _has_waited_enough(self, newest: Batch) -> bool:
        opening, first = self.held[0][0], self.held[0][1][0]
        missing = AUDIO if first.kind == VIDEO else VIDEO
        if missing == AUDIO and AUDIO in newest.times:
            return True
        is_promised = any(header.kind == missing for header in opening.headers or ())
        is_likely = is_promised or first.time < DEADLINE
        return newest.times.get(first.kind, 0) - first.time >= (
            DEADLINE if is_likely else SHORT_DEADLINE
        )

    def _piece(self, batch: Batch, frames: list[Frame]) -> Piece:
        offset = self._offset or 0
        if (due := self._due_from) is not None:
            frames = [frame for frame in frames if _is_due(frame, due)]
            self._due_from = due if batch.end < due + SILENCE else None
        for frame in frames:
            frame.time += offset
            if frame.kind == VIDEO and not frame.data.startswith(SHOWN_AT_ONCE, 2):
                self._shown_at = max(self._shown_at, frame.time + _reorder_delay(frame))
        self.clock = max(self.clock, batch.end + offset)
        return Piece(frames, batch.headers is not None)


def _reorder_delay(frame: Frame) -> int:
    tag = glance_at(frame)
    if tag.role not in (Role.KEY, Role.ORDINARY):
        return 0
    return max(0, min(payload_of(frame, tag)[1], LONGEST_REORDER))


def _is_due(frame: Frame, time: int) -> bool:
    return frame.time >= time or (frame.kind != DATA and is_header(frame))


def _of_codecs(headers: list[Frame]) -> list[bytes]:
    return [header.data for header in headers if header.kind != DATA]
