"""Writes the clip that publishers loop to standard output."""

import io
import sys
from fractions import Fraction
from pathlib import Path

import av
import msgspec

from fanout.demo import HEIGHT, RATE, SAMPLE_RATE, WIDTH, X264
from fanout.errors import UserError
from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.media.tags import Role, read_tag
from fanout.rtmp.chunk_reader import AGGREGATE
from fanout.rtmp.payloads import unwrap
from loadgen.messages import Clip

SECONDS = 4
AUDIO_KBIT, MARKS_KBIT = 64, 24
FLV_HEADER = 13
LARGEST = 64 << 20
CODECS = {"video": "h264", "audio": "aac"}


def generate(kbit: int, fps: int) -> Clip:
    """Noise makes the encoder spend the bit rate, and filler data makes up the rest."""
    graph = (
        f"testsrc2=s={WIDTH}x{HEIGHT}:r={fps}:d={SECONDS},noise=alls=12:allf=t[out0];"
        f"sine=r={SAMPLE_RATE}:d={SECONDS}[out1]"
    )
    rate = kbit - AUDIO_KBIT - MARKS_KBIT
    constant = f"nal-hrd=cbr:bitrate={rate}:vbv-maxrate={rate}:vbv-bufsize={rate // 2}"
    options = X264 | {"preset": "superfast", "threads": "1", "x264-params": constant}
    options["g"] = str(2 * fps)
    flv = io.BytesIO()
    with av.open(graph, format="lavfi") as source, av.open(flv, "w", format="flv") as output:
        picture = output.add_stream("libx264", fps, options, width=WIDTH, height=HEIGHT)
        picture.codec_context.time_base = Fraction(1, fps)
        sound = output.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=AUDIO_KBIT * 1000)
        for raw in source.decode():
            if isinstance(raw, av.AudioFrame):
                output.mux(sound.encode(raw))
            elif isinstance(raw, av.VideoFrame):
                raw.pict_type = av.video.frame.PictureType.NONE
                output.mux(picture.encode(raw))
        output.mux(sound.encode(None))
    return _from_flv(flv.getvalue())


def load(path: Path) -> Clip:
    """The start of any file that holds H.264, with its sound if that is AAC."""
    flv = io.BytesIO()
    try:
        with av.open(f"file:{path}") as source, av.open(flv, "w", format="flv") as output:
            tracks = [*source.streams.video[:1], *source.streams.audio[:1]]
            if not source.streams.video or any(
                not track.codec_context or track.codec_context.name != CODECS[track.type]
                for track in tracks
            ):
                raise UserError(f"{path} must hold H.264 video, with AAC sound or none")
            copies = {track.index: output.add_stream_from_template(track) for track in tracks}
            for packet in source.demux(*tracks):
                if flv.tell() > LARGEST:
                    break
                if packet.size:
                    packet.stream = copies[packet.stream_index]
                    output.mux(packet)
    except av.FFmpegError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    return _from_flv(flv.getvalue())


def _from_flv(flv: bytes) -> Clip:
    headers: dict[int, Frame] = {}
    frames: list[Frame] = []
    for frame in unwrap(AGGREGATE, 0, flv[FLV_HEADER:]):  # an aggregate is a run of FLV tags
        role = Role.HEADER if frame.kind == DATA else read_tag(frame.kind, frame.data).role
        if role is Role.HEADER:
            headers.setdefault(frame.kind, Frame(frame.kind, 0, frame.data))
        elif role is Role.KEY or (frames and role is Role.ORDINARY):
            frames.append(frame)
    times = [frame.time for frame in frames if frame.kind == VIDEO]
    if len(times) < 2 or times[0] == times[-1]:
        raise UserError("the clip needs a key frame and at least one picture after it")
    length = round((times[-1] - times[0]) * len(times) / (len(times) - 1))
    frames = [Frame(frame.kind, frame.time - times[0], frame.data) for frame in frames]
    frames = sorted((f for f in frames if 0 <= f.time < length), key=lambda frame: frame.time)
    return Clip(list(headers.values()), _without_surplus_sound(frames, length), length)


def _without_surplus_sound(frames: list[Frame], length: int) -> list[Frame]:
    """Sound that outlasts the picture adds up with each lap, until a remuxer has to drop some."""
    sounds = [frame for frame in frames if frame.kind == AUDIO]
    span = sounds[-1].time - sounds[0].time if sounds else 0
    if span * len(sounds) <= length * max(0, len(sounds) - 1):
        return frames
    return [frame for frame in frames if frame is not sounds[-1]]


if __name__ == "__main__":
    _, flag, source, fps = sys.argv
    try:
        clip = load(Path(source)) if flag == "--file" else generate(int(source), int(fps) or RATE)
    except UserError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.msgpack.encode(clip))
