"""Gathers one run's samples, and has av mux them.

Each call opens and closes a muxer, as av has no flush. No muxer state is kept in between.
"""

import functools
import io
import itertools
import weakref
from fractions import Fraction
from typing import Any, NamedTuple

import av
import av.container

from fanout.kept import Kept
from fanout.media.frame import AUDIO, VIDEO
from fanout.media.tags import SEQUENCE_START, read_tag
from fanout.packaging.codecs import CodecError
from fanout.packaging.lineup import Lineup, Piece
from fanout.packaging.template import open_template
from fanout.packaging.track import Sample, Track

VIDEO_RATE = 90_000
COUNTED_CODECS = ("aac", "mp3", "ac3", "eac3")
"""Their frames all have the same number of samples."""
MOST_EARLY = 50
TRACK_IDS = {"mpegts": {VIDEO: 0x100, AUDIO: 0x101}, "mp4": {VIDEO: 1, AUDIO: 2}}
"""Fixed, since a viewer stays while a track comes or goes."""


class Samples(NamedTuple):
    samples: list[Sample]
    starts: bool


class Remuxer:
    _lineup: Kept[Lineup]
    _format: Kept[str]
    tracks: Kept[dict[int, Track]]
    _owes_start: Kept[bool]
    _early: Kept[list[Sample] | None]

    def __init__(self, lineup: Lineup, format: str) -> None:
        """Waits for av. Raises CodecError."""
        self._lineup, self._format = lineup, format
        self.tracks = {kind: self._track(lineup, kind) for kind in lineup.firsts}
        self._owes_start = False
        self._early = []
        """Sound that was complete before the run's first picture, where viewers start."""

    @functools.cached_property
    def streams(self) -> dict[int, Any]:
        """av's description of each track. Waits for av, and raises CodecError."""
        template = open_template(self._lineup, self._format)
        # It is in a reference cycle, which only a rare full collection would free.
        weakref.finalize(self, template.close)
        found = {VIDEO: template.streams.video, AUDIO: template.streams.audio}
        return {kind: streams[0] for kind, streams in found.items() if streams}

    def add(self, piece: Piece) -> list[Samples]:
        """The samples that are now complete, cut where a viewer can start."""
        done = []
        self._owes_start |= piece.starts
        for frame in piece.frames:
            if (track := self.tracks.get(frame.kind)) and (sample := track.sample_of(frame)):
                if self._owes_start and frame.kind == next(iter(self.tracks)):
                    sample.starts = sample.is_key = True
                    self._owes_start = False
                if (last := track.last) is not None:
                    last.duration = sample.dts - last.dts
                    done.append(last)
                track.last = sample
        return _cut(self._from_first_start(done))

    def finish(self) -> list[Samples]:
        done = []
        for track in self.tracks.values():
            if track.last is not None:
                track.last.duration = track.step
                done.append(track.last)
        return _cut(self._from_first_start(done))

    def mux(self, format: str, options: dict[str, str], samples: list[Sample]) -> bytes:
        """Raises CodecError. A sample that av refuses is left out."""
        file, streams, templates = io.BytesIO(), {}, self.streams
        has_sound = any(sample.kind == AUDIO for sample in samples)
        try:
            with av.open(file, "w", format=format, container_options=options) as output:
                for kind, track in self.tracks.items():
                    if kind == AUDIO and format == "mp4" and not has_sound:
                        continue  # av cannot describe AC-3 without a packet of it
                    stream = output.add_stream_from_template(templates[kind], opaque=True)
                    stream.time_base = unit = Fraction(1, track.rate)
                    stream.id = TRACK_IDS[format][kind]
                    if track.codec == "hevc" and format == "mp4":
                        stream.codec_context.codec_tag = "hvc1"  # for Safari
                    streams[kind] = stream, unit
                output.start_encoding()
                _write(output, streams, samples)
        except (av.FFmpegError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise CodecError(f"the stream cannot be written as {format}: {cause}") from None
        return file.getvalue()

    def _from_first_start(self, done: list[Sample]) -> list[Sample]:
        if (early := self._early) is None:
            return done
        early += done
        first = next((at for at, sample in enumerate(early) if sample.starts), None)
        if first is None and len(early) <= MOST_EARLY:
            return []
        self._early = None
        return [early.pop(first or 0), *early]

    def _track(self, lineup: Lineup, kind: int) -> Track:
        tag = read_tag(kind, lineup.firsts[kind].data)
        stream = self.streams.get(kind)
        codec = stream and stream.codec_context
        if not codec or not (codec.width if kind == VIDEO else codec.sample_rate):
            raise CodecError(f"the stream's {tag.codec} header or first frame cannot be read")
        slot, header = (tag.slot[0], SEQUENCE_START), b""
        for frame in lineup.headers:
            if frame.kind == kind and read_tag(kind, frame.data).slot == slot:
                header = frame.data
        if kind == VIDEO:
            return Track(tag.codec, tag.slot[0], VIDEO_RATE, VIDEO_RATE // 25, header)
        rate, size = codec.sample_rate, codec.frame_size
        is_counted = bool(size) and tag.codec in COUNTED_CODECS
        return Track(tag.codec, tag.slot[0], rate, size or rate // 50, header, is_counted)


def _cut(samples: list[Sample]) -> list[Samples]:
    edges = [at for at, sample in enumerate(samples) if sample.starts or not at]
    return [
        Samples(samples[start:end], samples[start].starts)
        for start, end in itertools.pairwise([*edges, len(samples)])
    ]


def _write(
    output: av.container.OutputContainer, streams: dict[int, Any], samples: list[Sample]
) -> None:
    for sample in samples:
        packet = av.Packet(sample.data)
        packet.stream, packet.time_base = streams[sample.kind]
        packet.dts, packet.pts = sample.dts, sample.pts
        packet.duration, packet.is_keyframe = sample.duration, sample.is_key
        try:
            output.mux_one(packet)
        except av.FFmpegError:
            continue
