"""Copies a source's picture and sound into FLV, encoding only sound that players would not take."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import av.stream

from fanout.relay.interleave import in_step
from fanout.relay.pace import Pace

VIDEO_CODECS = ("h264", "hevc", "av1", "vp9")
MP3_RATES = (11_025, 22_050, 44_100, 48_000)
"""Those that FLV can hold."""
AAC_RATE = 48_000
INTERLEAVE = 100
"""How long in ms the muxer holds one track for the other."""
COVER = av.stream.Disposition.attached_pic
MILLISECOND = Fraction(1, 1000)


class SourceError(Exception):
    pass


def remux(source: Any, output: Any, pace: Pace, is_paced: bool, loops: bool) -> None:
    streams = {stream: _add_stream(output, stream) for stream in _chosen(source)}
    first, last = 0, dict[Any, int]()
    resamplers: dict[tuple[str, str, int], Any] = {}
    packets = map(pace.retime, source.demux(*streams))
    for packet in in_step(packets, streams) if is_paced else packets:
        if packet.size and is_paced:
            pace.wait_for(packet)
        stream = streams[packet.stream]
        is_copied = _is_copied(packet.stream)
        for ready in [packet] if is_copied else _encoded(packet, stream, resamplers):
            if not ready.size:
                continue
            dts, pts = (at * ready.time_base for at in (ready.dts, ready.pts))
            if loops and stream.type == "audio":
                sound = (packet.stream if is_copied else stream).codec_context
                dts = pts = pace.place_sound(dts, sound.frame_size / sound.sample_rate)
                if dts is None:
                    continue
            ready.stream, ready.time_base, ready.duration = stream, MILLISECOND, 0
            if stream not in last and last and max(last.values()) >= first + INTERLEAVE:
                last[stream] = first  # the muxer has begun, and refuses anything older
            ready.dts = max(round(dts * 1000), last.get(stream, -1) + 1)
            first, last[stream] = first if last else ready.dts, ready.dts
            ready.pts = max(round(pts * 1000), ready.dts)
            output.mux(ready)


def _chosen(source: Any) -> list[Any]:
    pictures = [one for one in source.streams.video if not one.disposition & COVER]
    for video in pictures[:1]:
        codec = video.codec_context.codec.canonical_name if video.codec_context else "unknown"
        if codec not in VIDEO_CODECS:
            raise SourceError(f"its video is {codec}, and only {', '.join(VIDEO_CODECS)} can pass")
    sounds = [
        one for one in source.streams.audio if one.codec_context and one.codec_context.sample_rate
    ]
    if not pictures and not sounds:
        raise SourceError("it has neither video nor sound")
    return pictures[:1] + sounds[:1]


def _is_copied(stream: Any) -> bool:
    """Sound that not all players take becomes AAC."""
    context = stream.codec_context
    codec = context.codec.canonical_name
    is_playable = codec == "aac" or (codec == "mp3" and context.sample_rate in MP3_RATES)
    return is_playable or stream.type == "video"


def _add_stream(output: Any, stream: Any) -> Any:
    if _is_copied(stream):
        return output.add_stream_from_template(stream, opaque=True)
    layout, rate = ("mono", 64_000) if stream.codec_context.channels == 1 else ("stereo", 128_000)
    return output.add_stream("aac", AAC_RATE, layout=layout, bit_rate=rate)


def _encoded(packet: Any, encoder: Any, resamplers: dict[Any, Any]) -> Iterator[Any]:
    """An empty packet is the last."""
    with contextlib.suppress(av.InvalidDataError):  # a live source loses a packet now and then
        for frame in packet.decode():
            if frame.pts is None:  # WMA's last
                continue
            form = frame.format.name, frame.layout.name, frame.sample_rate
            if form not in resamplers:  # television changes between stereo and surround
                resamplers.clear()
                context = encoder.codec_context
                resamplers[form] = av.AudioResampler(context.format, context.layout, AAC_RATE)
            for resampled in resamplers[form].resample(frame):
                resampled.pts = round(resampled.pts * resampled.time_base * AAC_RATE)
                resampled.time_base = Fraction(1, AAC_RATE)
                yield from encoder.encode(resampled)
    if not packet.size:
        yield from encoder.encode(None)
