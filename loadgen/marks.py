"""The mark in each published frame: its number, its planned send time and a checksum.

It travels where decoders skip it and remuxers keep it: in an H.264 SEI unit before the picture,
or in an AAC data element before the sound. The checksum covers the mark and all that follows.
"""

import struct
from binascii import a2b_base64, b2a_base64
from zlib import crc32

from fanout.media.frame import VIDEO, Frame

MAGIC = b"fanout-loadgen-1"
FIELDS = struct.Struct(">IQ")
FIELDS_SIZE, SIZE = 16, 24
"""As text, which cannot look like a start code."""
SEI_START = (len(MAGIC) + SIZE + 4).to_bytes(4) + bytes([6, 5, len(MAGIC) + SIZE])
DATA_ELEMENT_START = bytes([0x81, len(MAGIC) + SIZE])
SLICES = range(1, 6)
AVC_PREFIX, AAC_PREFIX = 5, 2

Mark = tuple[int, float]
"""The frame's number in its track, and when it was due to be sent, in ms."""
DAMAGED: Mark = (-1, 0)


class Template:
    """An H.264 or AAC frame, opened where the mark goes."""

    def __init__(self, frame: Frame) -> None:
        self.kind, self.time, data = frame.kind, frame.time, frame.data
        if frame.kind == VIDEO:
            at = AVC_PREFIX
            while at + 4 < len(data) and data[at + 4] & 31 not in SLICES:
                at += 4 + int.from_bytes(data[at : at + 4])
            self._head, self._tail = data[:at] + SEI_START + MAGIC, b"\x80" + data[at:]
        else:
            self._head = data[:AAC_PREFIX] + DATA_ELEMENT_START + MAGIC
            self._tail = data[AAC_PREFIX:]
        self._checksum = crc32(self._tail)

    def fill(self, number: int, planned: float) -> bytes:
        fields = b2a_base64(FIELDS.pack(number, int(planned * 1000)), newline=False)
        return b"%b%b%08x%b" % (self._head, fields, crc32(fields, self._checksum), self._tail)


def read_mark(data: bytes) -> Mark | None:
    if (at := data.find(MAGIC)) < 0:
        return None
    at += len(MAGIC)
    fields = data[at : at + FIELDS_SIZE]
    if data[at + FIELDS_SIZE : at + SIZE] != b"%08x" % crc32(fields, crc32(data[at + SIZE :])):
        return DAMAGED
    try:
        number, planned = FIELDS.unpack(a2b_base64(fields))
    except ValueError, struct.error:
        return DAMAGED
    return number, planned / 1000
