"""What has to be read from a codec's configuration record, as MP4 stores it."""

from collections.abc import Iterator

PLAIN_NAMES = {"mp3": "mp4a.6B", "opus": "opus", "flac": "flac", "ac3": "ac-3", "eac3": "ec-3"}


class CodecError(Exception):
    """The format cannot carry this stream. Viewers are told the text."""


def codec_string(codec: str, record: bytes) -> str:
    """As in RFC 6381, by which a browser decides whether it can play."""
    record = record.ljust(13, b"\0")
    match codec:
        case "h264":
            return f"avc1.{record[1:4].hex()}"
        case "hevc":
            compatible = int(f"{int.from_bytes(record[2:6]):032b}"[::-1], 2)
            level = f"{'H' if record[1] & 32 else 'L'}{record[12]}"
            constraints = "".join(f".{byte:X}" for byte in record[6:12].rstrip(b"\0"))
            return f"hvc1.{record[1] & 31}.{compatible:X}.{level}{constraints}"
        case "av1":
            depth = 12 if record[2] & 32 else 10 if record[2] & 64 else 8
            tier = "H" if record[2] & 128 else "M"
            return f"av01.{record[1] >> 5}.{record[1] & 31:02}{tier}.{depth:02}"
        case "vp9":
            return f"vp09.{record[4]:02}.{record[5] or 10:02}.{record[6] >> 4 or 8:02}"
        case "aac":
            return f"mp4a.40.{record[0] >> 3}"
    return PLAIN_NAMES[codec]


def parameter_sets(codec: str, record: bytes) -> bytes:
    """H.264's or HEVC's, in the form in which a frame can carry them."""
    if codec not in ("h264", "hevc") or len(record) < (7 if codec == "h264" else 23):
        return b""
    length_size = (record[4 if codec == "h264" else 21] & 3) + 1
    units = (unit for unit in _units(codec, record) if 0 < len(unit) < 256**length_size)
    return b"".join(len(unit).to_bytes(length_size) + unit for unit in units)


def _units(codec: str, record: bytes) -> Iterator[bytes]:
    at, lists, count_size = (5, 2, 1) if codec == "h264" else (23, record[22], 3)
    for index in range(lists):
        mask = 0xFFFF if codec == "hevc" else 255 if index else 31
        count, at = int.from_bytes(record[at : at + count_size]) & mask, at + count_size
        while count and at < len(record):
            end = at + 2 + int.from_bytes(record[at : at + 2])
            yield record[at + 2 : end]
            count, at = count - 1, end
