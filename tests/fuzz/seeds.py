"""Valid inputs for each target, for the fuzzer to start from."""

import datetime
import random

from tests.fuzz.targets import ENDS_READ, KINDS, RECORD
from tests.support import wire
from tests.support.wire import AAC_HEADER, AUDIO, AVC_HEADER, DATA, VIDEO, multitrack

SIZES = bytes([0, 6, 40, 255])
FACTS = {"width": 1280, "rate": 29.97, "stereo": True, "tracks": [{"id": "id"}, {"id": None}]}
METADATA = wire.amf("@setDataFrame", "onMetaData", FACTS)
CONNECT = wire.command("connect", 1, {"app": "live", "fourCcList": ["av01"], "objectEncoding": 3})
PUBLISH = CONNECT + wire.command("publish", 0, None, "show?key=k", stream_id=1)
IDR, SLICE = wire.nal_units(b"\6\5x", b"\x65\x88picture"), wire.nal_units(b"\x41\x9apicture")


def handshakes():
    c1 = b"time\x09\0\x7c\2" + random.Random(1).randbytes(1528)
    digests = [wire.signed(c1, block, wire.PLAYER_KEY)[0] for block in (8, 772)]
    for hello in (bytes(1536), c1, *digests):
        yield bytes([1, 48, 96, 97]) + b"\3" + hello
        yield SIZES + b"\3" + hello + bytes(1536) + CONNECT


def conversations():
    yield PUBLISH + wire.message(DATA, 0, METADATA) + wire.command("FCUnpublish", 0, None)
    yield PUBLISH + wire.message(15, 0, b"\0" + wire.amf3("@setDataFrame", "onMetaData", FACTS))
    yield CONNECT + wire.message(17, 0, b"\0" + wire.amf("play", 0, None) + wire.amf3("show"))
    calls = "createStream FCPublish getStreamLength play pause receiveAudio seek closeStream"
    for name in [*calls.split(), "deleteStream", "_result"]:
        yield CONNECT + wire.command(name, 2, None, False)
    for type, body in [(4, b"\0\6ping"), (5, b"\0\0\4\0"), (6, b"\0\1\0\0\2")]:
        yield CONNECT + wire.message(type, 0, body, channel=2)
    parts = (VIDEO, 90, wire.video(0)), (AUDIO, 99, wire.audio(0)), (DATA, 99, METADATA)
    yield PUBLISH + wire.message(22, 500, wire.aggregate(*parts))
    yield wire.chunks(VIDEO, 0, bytes(200), channel=6)[0] + wire.message(2, 0, b"\0\0\0\6")
    for channel, size, time in [(6, 128, 40), (6, 7, 40), (70, 1, 0), (400, 16, 2**24)]:
        for repeats in (True, False):
            options = {"channel": channel, "size": size, "repeat_extended": repeats}
            forms = (0, 1, 1, 2, 3)
            pictures = [wire.message(VIDEO, time, wire.video(0), form=f, **options) for f in forms]
            yield wire.message(1, 0, size.to_bytes(4), channel=2) + b"".join(pictures)


def stretches():
    """Cut between its frames, as an encoder's reads mostly are."""
    first, later = (
        wire.message(VIDEO, 40, wire.video(1), form=form, channel=6)
        + wire.message(AUDIO, 20, wire.audio(1), form=form, channel=4)
        for form in (0, 1)
    )
    return bytes([len(first) - 1, *[len(later) - 1] * 3]) + first + later * 3


def amf_values():
    for encode in (wire.amf, wire.amf3):
        yield encode("connect", 1, FACTS, [1, -2, 0.5], datetime.datetime(2020, 1, 1))
    yield b"\x08\0\0\0\1\0\1a\x07\0\0\0\0\x09\x10\0\1c\0\1a\x0c\0\0\0\1x\0\0\x09"
    yield b"\x11\x09\5\1\x0a\x13\3c\3a\4\1\x0a\1\6\2"
    yield b"\x11\x0d\3\0\0\0\0\1\x11\x10\3\0\3*\2\x11\x11\3\0\6\3k\3\x11\x0c\5ab"


def broadcasts():
    sounds = [(AUDIO, AAC_HEADER), (AUDIO, wire.audio(0)), (AUDIO, wire.audio(1))]
    for key, other in [(0x17, 0x27), (0x17, 0x17), (0x27, 0x27), (0x1C, 0x2C)]:
        pictures = [(VIDEO, b"%c\1\0\0\0%b" % pair) for pair in [(key, IDR), (other, SLICE)]]
        yield [(DATA, METADATA), (VIDEO, AVC_HEADER), *sounds, *pictures * 2, *sounds]
    yield [(VIDEO, b"\x12sorenson spark"), (AUDIO, b"\x2fan mp3 frame"), (DATA, wire.amf("cue"))]
    yield [(AUDIO, b"\x90OpusHead"), (AUDIO, b"\x94Opus\0\2"), (AUDIO, b"\x91Opus a packet")]
    for fourcc in (b"hvc1", b"av01"):
        openings = [b"\x90", b"\xd4", b"\x93", b"\xa1", b"\x97\2abc\1", b"\x92"]
        yield [(VIDEO, opening + fourcc + SLICE) for opening in openings]
    for kind, first, second in [(VIDEO, b"avc1", b"vp09"), (AUDIO, b"Opus", b"mp4a")]:
        one, two = (first, 1, IDR), (first, 0, IDR)
        for tracks in [[one], [one, two], [two, (second, 2, b"data")]]:
            yield [(kind, multitrack(kind, type, *tracks)) for type in (0, 4, 1, 1)]


def records(frames):
    return b"".join(
        RECORD.pack(KINDS.index(kind) | ENDS_READ * (at % 2), 20, len(body)) + body
        for at, (kind, body) in enumerate(frames)
    )


SEEDS = {
    "handshake": list(handshakes()),
    "chunks": [stretches(), *(SIZES + data for data in conversations())],
    "amf": list(amf_values()),
    "tags": list(map(records, broadcasts())),
}
