"""The codecs' own framing inside MPEG-TS."""

from collections.abc import Iterator

from fanout.errors import PeerError
from fanout.media.frame import AUDIO, VIDEO, Frame
from loadgen.formats import tags

START_CODE = b"\0\0\1"
IDR, SPS, PPS, DELIMITER = 5, 7, 8, 9
HEVC_KEYS = range(16, 24)
SAMPLE_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
ADTS_HEADER, AAC_SAMPLES = 7, 1024


def h264(time: int, data: bytes) -> Iterator[Frame]:
    """Undoes what a muxer adds, so that a frame's checksum holds again."""
    units = _units(data)
    by_type = {unit[0] & 31: unit for unit in units}
    if (sps := by_type.get(SPS)) and (pps := by_type.get(PPS)):
        record = b"\1%b\xff\xe1%b\1%b" % (
            sps[1:4],
            _sized(sps[:0xFFFF], 2),
            _sized(pps[:0xFFFF], 2),
        )
        yield Frame(VIDEO, time, tags.video_header(b"avc1") + record)
    kept = [_sized(unit, 4) for unit in units if unit[0] & 31 not in (SPS, PPS, DELIMITER)]
    yield Frame(VIDEO, time, tags.picture(b"avc1", IDR in by_type) + b"".join(kept))


def hevc(time: int, data: bytes) -> Iterator[Frame]:
    """Left with its start codes, which a decoder that got no header expects."""
    is_key = any(unit[0] >> 1 in HEVC_KEYS for unit in _units(data))
    yield Frame(VIDEO, time, tags.picture(b"hvc1", is_key) + data)


def aac(time: int, data: bytes) -> Iterator[Frame]:
    at = number = 0
    while at < len(data):
        head = int.from_bytes(data[at : at + ADTS_HEADER])
        rate, size = head >> 34 & 15, head >> 13 & 0x1FFF
        if head >> 44 != 0xFFF or size < ADTS_HEADER or rate >= len(SAMPLE_RATES):
            raise PeerError("an ADTS header is broken")
        if not at:
            config = (head >> 38 & 3) + 1 << 11 | rate << 7 | (head >> 30 & 7) << 3
            yield Frame(AUDIO, time, tags.AAC_HEADER + config.to_bytes(2))
        start = at + ADTS_HEADER + (0 if head >> 40 & 1 else 2)
        later = number * AAC_SAMPLES * 1000 // SAMPLE_RATES[rate]
        yield Frame(AUDIO, time + later, tags.AAC_FRAME + data[start : at + size])
        at, number = at + size, number + 1


def other_sound(time: int, data: bytes) -> Iterator[Frame]:
    yield Frame(AUDIO, time, tags.OTHER_SOUND + data)


def _units(data: bytes) -> list[bytes]:
    return [unit for piece in data.split(START_CODE)[1:] if (unit := piece.rstrip(b"\0"))]


def _sized(unit: bytes, width: int) -> bytes:
    return len(unit).to_bytes(width) + unit
