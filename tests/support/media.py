"""Real encoded clips, and av as a real publisher and player."""

import functools
import io
import threading
from collections import deque
from fractions import Fraction
from typing import NamedTuple

import av

from tests.support.waiting import until

RATE, GOP = 25, 25
PAST_A_KEY_FRAME = "3000000"
"""In µs. nginx keeps no key frame, so whoever comes just after one gets only sound for a second."""
VIDEO_OPTIONS = {
    "libx264": {"preset": "veryfast", "bf": "2", "b_strategy": "0", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:open-gop=0:scenecut=0"},
    "libsvtav1": {"preset": "12"},
}


class Packet(NamedTuple):
    data: bytes
    dts: int
    pts: int
    is_key: bool


@functools.cache
def clip(
    video="libx264", audio="aac", seconds=4, size=(160, 120), sample_rate=48000, picture="testsrc2"
):
    """An FLV file with a key frame every second."""
    width, height = size
    graph = f"{picture}={width}x{height}:r={RATE}:d={seconds}[out0];"
    graph += f"sine=r={sample_rate}:d={seconds}[out1]"
    file = io.BytesIO()
    with av.open(graph, format="lavfi") as source, av.open(file, "w", format="flv") as output:
        encoders = {}
        if video:
            options = VIDEO_OPTIONS[video] | {"g": str(GOP)}
            encoders[av.VideoFrame] = output.add_stream(
                video, RATE, options, width=width, height=height
            )
            encoders[av.VideoFrame].codec_context.time_base = Fraction(1, RATE)
        if audio:
            encoders[av.AudioFrame] = output.add_stream(audio, sample_rate, layout="mono")
        for frame in source.decode():
            if isinstance(frame, av.VideoFrame):
                frame.pict_type = av.video.frame.PictureType.NONE
            if type(frame) in encoders:
                output.mux(encoders[type(frame)].encode(frame))
        for encoder in encoders.values():
            output.mux(encoder.encode(None))
    return file.getvalue()


def summarize(packet):
    return Packet(bytes(packet), packet.dts, packet.pts, packet.is_keyframe)


def packets(flv):
    """The packets of each track."""
    tracks = {}
    with av.open(io.BytesIO(flv), format="flv") as source:
        for packet in source.demux():
            if packet.size and packet.stream.type in ("audio", "video"):
                tracks.setdefault(packet.stream.type, []).append(summarize(packet))
    return tracks


def assert_tail_equal(received, sent, times=True):
    """A joiner has every packet from a key frame on, and one shift maps all their times."""
    assert received.keys() == sent.keys()
    shifts = set()
    for track, got in received.items():
        expected = sent[track][-len(got) :]
        assert len(got) >= GOP
        assert got[0].is_key
        assert [packet.data for packet in got] == [packet.data for packet in expected]
        for ours, theirs in zip(got, expected, strict=True):
            shifts |= {theirs.dts - ours.dts, theirs.pts - ours.pts}
    assert len(shifts) == 1 or not times


def checksum(picture):
    plane = picture.planes[0]
    rows, stride = bytes(plane), plane.line_size
    return hash(tuple(rows[at : at + plane.width] for at in range(0, len(rows), stride)))


def assert_plays_the_end_of(played, flv):
    """The same pictures at the same pace from some key frame on, with the sound in sync."""
    sent = AvViewer(io.BytesIO(flv)).finish()
    assert played.decoded.keys() == sent.decoded.keys()
    shifts = []
    for ours, theirs in zip(played.pictures[::-1], sent.pictures[::-1], strict=False):
        assert ours[0] == theirs[0]
        shifts.append(ours[1] - theirs[1])
    # In MPEG-TS, only some sounds have a time of their own.
    sounds = zip(played.sound_times[::-1], sent.sound_times[::-1], strict=False)
    shifts += [ours - theirs for ours, theirs in sounds if ours is not None]
    assert min(map(len, played.decoded.values())) >= 2 * GOP
    assert max(shifts) - min(shifts) < 0.003


def assert_runs_equal(received, sent):
    """Each track is an unbroken run of the packets that were sent."""
    assert received.keys() == sent.keys()
    for track, got in received.items():
        ours, theirs = ([packet.data for packet in packets] for packets in (got, sent[track]))
        assert len(ours) >= GOP
        assert any(theirs[at : at + len(ours)] == ours for at in range(len(theirs)))


class AvPublisher:
    """Sends a clip a part at a time, when the test says so."""

    def __init__(self, url, flv, **options):
        self._source = av.open(io.BytesIO(flv), format="flv")
        options |= {"flush_packets": "1", "flvflags": "no_duration_filesize"}
        options["max_interleave_delta"] = "500000"
        self._output = av.open(url, "w", format="flv", options=options, timeout=20)
        self._streams = [
            self._output.add_stream_from_template(stream, opaque=True)
            for stream in self._source.streams
        ]
        self._packets = deque(packet for packet in self._source.demux() if packet.size)

    def drop(self, track, from_ms=float("-inf")):
        """Its header has been promised all the same."""
        self._packets = deque(
            one for one in self._packets if one.stream.type != track or one.dts < from_ms
        )

    def send(self, until_ms=float("inf"), shift_ms=0):
        while self._packets and self._packets[0].dts < until_ms:
            packet = self._packets.popleft()
            packet.stream = self._streams[packet.stream.index]
            packet.dts, packet.pts = packet.dts + shift_ms, packet.pts + shift_ms
            self._output.mux(packet)

    def close(self):
        self._output.close()
        self._source.close()


class AvViewer(threading.Thread):
    """Plays and decodes until the server ends the stream."""

    def __init__(self, url, **options):
        super().__init__(daemon=True)
        self._options = {"analyzeduration": "500000"} | options
        self._is_wanted = True
        self.pictures, self.sound_times = [], []
        """A checksum and a time in seconds for each picture, and the time of each sound."""
        self._url, self._error = url, None
        self.packets, self.decoded = {}, {}
        self.start()

    def stop_after(self, pictures):
        until(lambda: len(self.pictures) >= pictures or not self.is_alive(), 40)
        self._is_wanted = False
        return self.finish()

    def run(self):
        try:
            with av.open(self._url, timeout=30, options=self._options) as source:
                self.tracks = [stream.type for stream in source.streams]
                for stream in source.streams:
                    stream.codec_context.options = {"err_detect": "explode"}
                self._play(source)
        except Exception as error:
            self._error = error

    def _play(self, source):
        for packet in source.demux():
            if not self._is_wanted:
                return
            track = packet.stream.type
            if packet.size:
                self.packets.setdefault(track, []).append(summarize(packet))
            if packet.size and track == "audio":
                self.sound_times.append(packet.pts and float(packet.pts * packet.time_base))
            for frame in packet.decode():
                if track == "video":
                    self.pictures.append((checksum(frame), frame.time))
                assert not frame.is_corrupt
                self.decoded.setdefault(track, []).append(frame.pts)

    def finish(self):
        self.join(60)
        assert not self.is_alive()
        if self._error:
            raise self._error
        return self
