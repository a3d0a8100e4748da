"""Tells key frames by their slices, for H.264 and HEVC encoders whose flag says nothing."""

MAX_UNITS = 32
H264_SLICE, H264_IDR, H264_SEI = 1, 5, 6
RECOVERY_POINT = b"\x06"
INTRA_SLICES = (2, 4, 7, 9)
HEVC_RANDOM_ACCESS, HEVC_SLICES = range(16, 22), range(32)


def is_key_picture(codec: str, data: bytes, at: int) -> bool | None:
    """None if the NAL units from `at` on do not settle it."""
    if codec not in ("h264", "hevc"):
        return None
    for _ in range(MAX_UNITS):
        start = at + 4
        at = start + int.from_bytes(data[at:start])
        if at > len(data):
            break
        if at == start:
            continue
        if codec == "hevc":
            if (type := data[start] >> 1 & 63) in HEVC_SLICES:
                return type in HEVC_RANDOM_ACCESS
            continue
        type, opening = data[start] & 31, data[start + 1 : min(start + 9, at)]
        if type == H264_IDR or (type == H264_SEI and opening.startswith(RECOVERY_POINT)):
            return True
        if type == H264_SLICE:
            return None if _slice_type(opening) in INTRA_SLICES else False
    return None


def _slice_type(header: bytes) -> int:
    """The second of the Exp-Golomb numbers that open a slice."""
    bits, value = "".join(f"{byte:08b}" for byte in header), 0
    for _ in range(2):
        length = 2 * (len(bits) - len(bits.lstrip("0"))) + 1
        value, bits = int(bits[:length] or "0", 2) - 1, bits[length:]
    return value
