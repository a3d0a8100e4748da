"""Decodes one viewer's pictures and sound, to show that they are intact."""

import av

from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.media.tags import AAC, CODED, Role, read_tag

DECODERS = {"h264": "h264", "hevc": "hevc", "av1": "libdav1d", "vp9": "vp9", "aac": "aac"}
PREFIX, CLASSIC_AAC_PREFIX, TIME_OFFSET = 5, 2, 3


class Decoder:
    def __init__(self) -> None:
        self._headers = {AUDIO: b"", VIDEO: b""}
        self._codecs: dict[int, av.VideoCodecContext | av.AudioCodecContext] = {}

    def decode(self, frames: list[Frame]) -> tuple[int, list[str]]:
        """How many pictures came out, and what went wrong."""
        pictures, errors = 0, []
        for frame in frames:
            try:
                decoded = [] if frame.kind == DATA else self._decode(frame.kind, frame.data)
            except av.FFmpegError as error:
                errors.append(str(error.strerror))
            else:
                pictures += len(decoded) * (frame.kind == VIDEO)
                errors += ["a frame came out damaged" for each in decoded if each.is_corrupt]
        return pictures, errors

    def _decode(self, kind: int, data: bytes) -> list[av.VideoFrame] | list[av.AudioFrame]:
        tag = read_tag(kind, data)
        if tag.codec not in DECODERS:
            return []
        body = data[CLASSIC_AAC_PREFIX if kind == AUDIO and data[0] >> 4 == AAC else PREFIX :]
        if tag.role is Role.HEADER and tag.slot == (0, 0) and body != self._headers[kind]:
            self._headers[kind] = body
            self._codecs.pop(kind, None)
        if not tag.prefix or tag.role is Role.HEADER:
            return []
        if kind not in self._codecs:
            if kind == VIDEO and tag.role is not Role.KEY:
                return []
            codec = av.CodecContext.create(DECODERS[tag.codec], "r")
            assert isinstance(codec, av.VideoCodecContext | av.AudioCodecContext)
            codec.extradata, codec.thread_count = self._headers[kind], 1
            codec.options = {"err_detect": "explode"}
            self._codecs[kind] = codec
        has_offset = data[0] & 0x8F == 0x80 | CODED and tag.codec in ("h264", "hevc")
        return self._codecs[kind].decode(av.Packet(body[TIME_OFFSET * has_offset :]))
