"""Turns one publisher's frames into batches that a viewer can start from."""

import logging
from dataclasses import dataclass, field

from fanout.feed.batch import Batch
from fanout.media.frame import AUDIO, DATA, TRACKS, VIDEO, Frame
from fanout.media.headers import METADATA, METADATA_SLOT, Headers, Slot
from fanout.media.slices import is_key_picture
from fanout.media.tags import LONGEST_EMPTY, Role, Tag, read_tag, split_header
from fanout.media.timeline import USUAL_STEP, Timeline
from fanout.rtmp.chunk_writer import CHUNK_SIZE, STEP_HEADERS, pack_header, pack_step
from fanout.rtmp.stretch import OPENING_SIZE, Stretch

log = logging.getLogger("fanout")
NO_PREFIX = ()
"""Nothing starts with this."""
AUDIO_START_EVERY = 1000
EARLY_AUDIO_LIMIT = 50
VIDEO_DEADLINE = 10_000
"""After this much audio without a picture, viewers no longer wait for a key frame."""


@dataclass(slots=True)
class Batcher:
    stream: str
    take: int
    timeline: Timeline = field(default_factory=Timeline)
    headers: Headers = field(default_factory=Headers)
    codecs: dict[int, str] = field(default_factory=dict)
    number: int = 0
    usual: dict[int, bytes | tuple[()]] = field(
        default_factory=lambda: dict.fromkeys(TRACKS, NO_PREFIX)
    )
    """How each track's ordinary frames begin, which spares most frames a closer look."""
    lead_tracks: dict[int, int] = field(default_factory=dict)
    """The lowest track number of each kind. Viewers start at that video track's key frames."""
    key_flags: set[bool] = field(default_factory=set)
    last_key: int = -1
    """The count of pictures at the last key frame."""
    early_audio: list[Frame] = field(default_factory=list)
    last_start: int = 0
    start_interval: int = 0
    end: int = 0
    heard_at: float = 0.0
    _batches: list[Batch] = field(default_factory=list)
    _parts: list[bytes] = field(default_factory=list)
    """Two for each frame of the open batch."""
    _times: dict[int, int] = field(default_factory=dict)
    _start_headers: list[Frame] | None = None

    def add(self, frames: list[Frame], now: float) -> list[Batch]:
        """Leaves out the frames that no viewer could use."""
        clocks, usual, parts, times = self.timeline.clocks, self.usual, self._parts, self._times
        for frame in frames:
            kind, data = frame.kind, frame.data
            clock, size = clocks[kind], len(data)
            time = frame.time + clock.offset
            step = time - clock.last
            if (
                0 <= step <= USUAL_STEP
                and LONGEST_EMPTY < size <= CHUNK_SIZE
                and data.startswith(usual[kind])
            ):
                times[kind] = clock.last = time
                clock.frames += 1
                parts.append(pack_header(STEP_HEADERS[kind], step, size << 8 | kind))
                parts.append(data)
            elif kind == DATA:
                self._add_data(frame)
            else:
                self._add_media(frame, now)
        self._cut(now)
        return self._hand_out(now)

    def add_stretch(self, stretch: Stretch, now: float) -> list[Batch]:
        """Gives what `add` would of its frames."""
        clocks, usual, times = self.timeline.clocks, self.usual, {}
        for kind, track in stretch.tracks.items():
            clock = clocks[kind]
            is_usual = track.opening.startswith(usual[kind][:OPENING_SIZE])
            if not is_usual or track.before + clock.offset != clock.last:
                return self.add(stretch.unpack(), now)
        for kind, track in stretch.tracks.items():
            clock = clocks[kind]
            times[kind] = clock.last = track.after + clock.offset
            clock.frames += track.frames
        self._add_batch(stretch.chunks, stretch.weight, times, now)
        return self._hand_out(now)

    @property
    def _has_begun(self) -> bool:
        return bool(self.number or self._parts)

    @property
    def _trusts_flags(self) -> bool:
        """Some encoders flag every picture as a key frame, and some flag none."""
        return len(self.key_flags) == 2

    def _lacks_video(self) -> bool:
        video = self.timeline.clocks[VIDEO]
        return not video.started or self.end - video.last > VIDEO_DEADLINE

    def _add_media(self, frame: Frame, now: float) -> None:
        kind, tag = frame.kind, read_tag(frame.kind, frame.data)
        if tag.role is Role.SKIP:
            return
        track, clock = tag.slot[0], self.timeline.clocks[kind]
        leads = track <= self.lead_tracks.get(kind, track)
        if leads:
            self.lead_tracks[kind] = track
        if tag.role is Role.HEADER:
            for part, data in split_header(kind, frame.data):
                self._offer((kind, *part.slot), data)
            self.usual[kind] = NO_PREFIX
            return
        is_key = kind == VIDEO and leads and self._is_key(tag, frame.data)
        if kind == VIDEO and not clock.started and not is_key:
            return
        if kind == AUDIO and not self._has_begun and self.headers.promise(VIDEO):
            # The first picture may be older than the first sound, and has to set the viewers' zero.
            self.early_audio.append(frame)
            if len(self.early_audio) <= EARLY_AUDIO_LIMIT and len(frame.data) <= CHUNK_SIZE:
                return
            frame = self.early_audio.pop(0)
            tag = read_tag(kind, frame.data)
        if leads and self.codecs.get(kind) != tag.codec:
            self.codecs[kind] = tag.codec
            self.headers.keep_only(kind, track, tag.codec)
            self.usual[kind] = NO_PREFIX
        if tag.role is Role.ORDINARY and tag.prefix and (kind == AUDIO or self._trusts_flags):
            self.usual[kind] = frame.data[: tag.prefix]
        waited = int((now - self.heard_at) * 1000) if self.heard_at else 0
        time, step = self.timeline.place(kind, frame.time, waited)
        clock.frames += 1
        if is_key:
            # Some encoders send a picture's parameter sets and slices as separate key frames.
            is_key = step > 0 or clock.frames - 1 != self.last_key
            self.last_key = clock.frames
        has_begun = self._has_begun
        # A new header goes out with its track's next frame, since its own time is often zero.
        for header in self.headers.adopt({kind} if has_begun else TRACKS):
            if has_begun:
                self._append(kind, time, step, header)
                step = 0
        audio_starts = time - self.last_start >= AUDIO_START_EVERY and self._lacks_video()
        if is_key or audio_starts or not has_begun:
            self._cut(now)
            self.start_interval = time - self.last_start
            self.last_start, self._start_headers = time, self.headers.as_frames(time)
        self._append(kind, time, step, frame.data)
        if not has_begun:
            for early in self.early_audio:
                self._add_media(early, now)
            self.early_audio.clear()

    def _is_key(self, tag: Tag, data: bytes) -> bool:
        is_flagged = tag.role is Role.KEY
        self.key_flags.add(is_flagged)
        verdict = None if self._trusts_flags else is_key_picture(tag.codec, data, tag.body)
        return is_flagged if verdict is None else verdict

    def _offer(self, slot: Slot, data: bytes) -> None:
        is_logged = bool(self.headers.excess)
        self.headers.offer(slot, data)
        if self.headers.excess and not is_logged:
            log.warning("ignored a header: %s would have over %s", self.stream, self.headers.excess)

    def _add_data(self, frame: Frame) -> None:
        if not frame.data:
            self.headers.clear_metadata()
            return
        if frame.data.startswith(METADATA):
            self._offer(METADATA_SLOT, frame.data)
            if not self.headers.adopt({DATA}):
                return
        if self._has_begun:
            self._append(DATA, *self.timeline.place_data(frame.time), frame.data)

    def _append(self, kind: int, time: int, step: int, data: bytes) -> None:
        self._times[kind] = time
        self._parts += (b"", pack_step(kind, step, data))

    def _cut(self, now: float) -> None:
        if parts := self._parts:
            self._add_batch(b"".join(parts), len(parts) // 2, self._times.copy(), now)
            parts.clear()
            self._times.clear()

    def _add_batch(self, chunks: bytes, weight: int, times: dict[int, int], now: float) -> None:
        self.number += 1
        for time in times.values():
            if time > self.end:
                self.end = time
        headers, self._start_headers = self._start_headers, None
        self._batches.append(
            Batch(
                self.stream, self.take, self.number, chunks, weight, times, self.end, headers, now
            )
        )

    def _hand_out(self, now: float) -> list[Batch]:
        self.heard_at = now
        if self.end - self.last_start >= AUDIO_START_EVERY and self._lacks_video():
            self.usual[AUDIO] = NO_PREFIX  # the next one has to open a batch
        batches, self._batches = self._batches, []
        return batches
