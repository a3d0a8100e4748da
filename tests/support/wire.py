"""RTMP bytes built and read by the tests' own code, with Py3AMF as the second opinion."""

import hmac
import struct
from typing import NamedTuple

import pyamf

AUDIO, VIDEO, DATA, COMMAND = 8, 9, 18, 20
AVC_HEADER = b"\x17\x00\x00\x00\x00\x01\x64\x00\x1f\xff\xe1"
AAC_HEADER = b"\xaf\x00\x12\x10"
PLAYER_KEY = b"Genuine Adobe Flash Player 001"


class Message(NamedTuple):
    type: int
    time: int
    stream_id: int
    body: bytes


def amf(*values):
    return pyamf.encode(*values, encoding=pyamf.AMF0).getvalue()


def amf3(*values):
    """Each value behind the marker that switches AMF0 to AMF3."""
    return b"".join(
        b"\x11" + pyamf.encode(value, encoding=pyamf.AMF3).getvalue() for value in values
    )


def unamf(body):
    return list(pyamf.decode(body, encoding=pyamf.AMF0))


def video(number, key=False, size=40):
    start = b"\x17" if key else b"\x27"
    return start + b"\x01\0\0\0" + (b"%08d" % number * (size // 8 + 1))[:size]


def audio(number):
    return b"\xaf\x01" + b"%08d" % number * 3


def number_of(body):
    return int(body[2:10] if body[0] == 0xAF else body[5:13])


def nal_units(*units):
    return b"".join(len(unit).to_bytes(4) + unit for unit in units)


def multitrack(kind, packet_type, *tracks, key=True, layout=None):
    """An Enhanced RTMP tag. Each track is (fourcc, number, data)."""
    if layout is None:
        layout = 0 if len(tracks) == 1 else 1 if len({track[0] for track in tracks}) == 1 else 2
    tag = bytes([0x95 if kind == AUDIO else 0x96 if key else 0xA6, layout << 4 | packet_type])
    for at, (fourcc, number, data) in enumerate(tracks):
        tag += fourcc * (layout == 2 or not at) + bytes([number])
        tag += len(data).to_bytes(3) * bool(layout) + data
    return tag


def aggregate(*parts):
    """The body of an aggregate message. Each part is (type, time, body)."""
    tags = []
    for type, time, body in parts:
        stamp = time.to_bytes(4)
        tags.append(bytes([type]) + len(body).to_bytes(3) + stamp[1:] + stamp[:1] + bytes(3) + body)
    return b"".join(tag + len(tag).to_bytes(4) for tag in tags)


def signed(packet, block, key):
    """A handshake packet with its digest in place, and the digest."""
    at = sum(packet[block : block + 4]) % 728 + block + 4
    digest = hmac.digest(key, packet[:at] + packet[at + 32 :], "sha256")
    return packet[:at] + digest + packet[at + 32 :], digest


def basic_header(form, channel):
    if channel < 64:
        return bytes([form << 6 | channel])
    if channel < 320:
        return bytes([form << 6, channel - 64])
    return bytes([form << 6 | 1]) + struct.pack("<H", channel - 64)


def chunks(type, time, body, *, form=0, channel=3, stream_id=0, size=128, repeat_extended=True):
    """One message as a list of chunks. `time` is a delta unless `form` is 0."""
    time %= 1 << 32
    fields = min(time, 0xFFFFFF).to_bytes(3) + len(body).to_bytes(3) + bytes([type])
    fields += struct.pack("<I", stream_id)
    extended = time.to_bytes(4) if time >= 0xFFFFFF else b""
    repeated = extended if repeat_extended else b""
    first = basic_header(form, channel) + fields[: (11, 7, 3, 0)[form]]
    first += extended if form < 3 else repeated
    later = basic_header(3, channel) + repeated
    return [
        (later if at else first) + body[at : at + size] for at in range(0, len(body) or 1, size)
    ]


def message(*arguments, **options):
    return b"".join(chunks(*arguments, **options))


def command(*values, stream_id=0):
    return message(COMMAND, 0, amf(*values), stream_id=stream_id)


def proxy_line(host, port=4000):
    """A PROXY header of version 1."""
    family, destination = ("TCP6", "::1") if ":" in host else ("TCP4", "127.0.0.1")
    return f"PROXY {family} {host} {destination} {port} 1935\r\n".encode()


class Reader:
    """Strict: it takes only what a conservative server sends."""

    def __init__(self, read):
        self._read, self._chunk_size, self._channels = read, 128, {}

    def next(self):
        form, channel = divmod(self._read(1)[0], 64)
        assert form < 2, "a message opened without its length"
        assert channel > 1
        fields = self._read(7 if form else 11)
        time, size = int.from_bytes(fields[:3]), int.from_bytes(fields[3:6])
        extended = self._read(4) if time == 0xFFFFFF else b""
        time = int.from_bytes(extended) if extended else time
        if form:
            earlier, stream_id = self._channels[channel]
            time += earlier
        else:
            stream_id = int.from_bytes(fields[7:], "little")
        self._channels[channel] = time, stream_id
        body = self._read(min(size, self._chunk_size))
        while len(body) < size:
            assert self._read(1 + len(extended)) == bytes([0xC0 | channel]) + extended
            body += self._read(min(size - len(body), self._chunk_size))
        if fields[6] == 1:
            self._chunk_size = int.from_bytes(body)
        return Message(fields[6], time, stream_id, body)
