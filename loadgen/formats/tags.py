"""The starts of FLV tags, which the other containers' frames are put behind."""

AAC_HEADER, AAC_FRAME = b"\xaf\0", b"\xaf\1"
OTHER_SOUND = b"\x0f"
"""For any other codec, which is counted and not decoded."""


def video_header(fourcc: bytes) -> bytes:
    return b"\x90" + fourcc


def picture(fourcc: bytes, is_key: bool) -> bytes:
    return (b"\x93" if is_key else b"\xa3") + fourcc
