"""Odd encoders, through real sockets and one real server to viewers."""

import io
import itertools
import os
import random
import socket

import av
import pytest

from tests.support import media, wire
from tests.support.clients import Publisher, Viewer
from tests.support.server import Server
from tests.support.wire import AUDIO, AVC_HEADER, DATA, VIDEO, multitrack

PICTURES = [wire.video(number, key=number == 0, size=300) for number in range(6)]
NAMES = (f"show{number}" for number in itertools.count())
UNITS = wire.nal_units(b"a coded picture")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    with pytest.MonkeyPatch.context() as patch:  # it starts before `private_environment` applies
        for variable in [variable for variable in os.environ if variable.startswith("FANOUT_")]:
            patch.delenv(variable)
        server = Server(folder, "--state-dir", folder)
    try:
        yield server.wait_until_ready()
    finally:
        server.stop()
    assert "Traceback" not in server.log


@pytest.fixture
def name():
    return next(NAMES)


@pytest.fixture
def encoder(server, name):
    return Publisher(server, name)


def received(viewer, count, *types):
    messages = [viewer.next(*types or (AUDIO, VIDEO, DATA)) for _ in range(count)]
    return [(message.time, message.body) for message in messages]


def bodies(viewer, count):
    return [body for _, body in received(viewer, count)]


def chunked(start, forms, **options):
    """The pictures, 40 ms apart, under these forms of header."""
    return b"".join(
        wire.message(VIDEO, 40 if form else start + 40 * at, body, form=form, channel=6, **options)
        for at, (form, body) in enumerate(zip(forms, PICTURES, strict=True))
    )


def aggregated():
    parts = [(VIDEO, 90_000 + 40 * at, body) for at, body in enumerate(PICTURES)]
    halves = {500: wire.aggregate(*parts[:3]), 620: wire.aggregate(*parts[3:])}
    return b"".join(wire.message(22, time, body) for time, body in halves.items())


def among_junk():
    junk = [(VIDEO, b""), (AUDIO, b""), (AUDIO, b"\xaf\0"), (VIDEO, b"\x17\0\0\0\0")]
    junk += [(VIDEO, b"\x17\1" + bytes(7)), (VIDEO, b"\x17\2\0\0\0"), (DATA, b"\xff\1\2\3")]
    return b"".join(
        wire.message(type, 40 * at, body)
        for at, picture in enumerate(PICTURES)
        for type, body in [*junk, (VIDEO, picture)]
    )


FRAMINGS = {
    "extended timestamps repeated": chunked(2**24, [0] * 6),
    "extended timestamps omitted": chunked(2**24, [0] * 6, repeat_extended=False),
    "below zero": chunked(-50, [0] * 6),
    "across 2^31": chunked(2**31 - 100, [0] * 6),
    "across 2^32": chunked(2**32 - 100, [0, 1, 1, 1, 0, 1]),
    "type 3 starts a message": chunked(0, [0, 2, 3, 3, 3, 3]),
    "chunk size 1": wire.message(1, 0, (1).to_bytes(4)) + chunked(0, [0] + [1] * 5, size=1),
    "aggregates": aggregated(),
    "empty and unreadable messages": among_junk(),
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_gives_viewers_the_same_pictures(server, name, encoder, framing):
    viewer = Viewer(server, name)
    encoder.send(wire.message(VIDEO, 0, AVC_HEADER) + FRAMINGS[framing])
    expected = [(0, AVC_HEADER), *zip(itertools.count(0, 40), PICTURES, strict=False)]
    assert received(viewer, 7) == expected
    assert received(Viewer(server, name), 7) == expected


@pytest.mark.parametrize(
    ("app", "stream", "path"),
    [
        ("a", "1?k=v", "a/1"),
        ("a/2?k=v", "", "a/2"),
        ("a/3?k=v", "?k=v", "a/3"),
        ("a?k=v", "4", "a/4"),
        ("a/", "5", "a/5"),
        ("a/_definst_", "6", "a/6"),
        ("alone", "", "alone"),
    ],
)
def test_any_split_of_the_url_reaches_its_viewers(server, app, stream, path):
    Publisher(server, stream, app=app).send_pictures(1)
    assert bodies(Viewer(server, path, app=""), 1) == [wire.video(0, key=True)]


@pytest.mark.parametrize("block", [None, 8, 772], ids=["plain", "digest", "other digest"])
def test_an_amf3_encoder_with_any_handshake_and_a_malformed_url_publishes(server, name, block):
    c1 = b"time\x09\0\x7c\2" + random.Random(1).randbytes(1528)
    hello = wire.signed(c1, block, wire.PLAYER_KEY)[0] if block else c1
    details = {"app": "live", "tcUrl": "'rtmp:/[", "objectEncoding": 3}
    calls = [("connect", 1, details), ("createStream", 2, None), ("publish", 0, None, name)]
    metadata = wire.amf3("@setDataFrame", "onMetaData", {"width": 2})
    with socket.create_connection(("127.0.0.1", server.port), 20) as peer, peer.makefile("rb") as f:
        peer.sendall(b"\3" + hello)
        answer = f.read(3073)
        assert block or answer[1537:] == c1
        peer.sendall(answer[1:1537])
        for verb, *arguments in calls:
            peer.sendall(wire.message(17, 0, b"\0" + wire.amf(verb) + wire.amf3(*arguments)))
        reader = wire.Reader(f.read)
        while b"Publish.Start" not in (status := reader.next().body):
            pass
        assert status.index(b"level") < status.index(b"code")
        peer.sendall(wire.message(15, 0, b"\0" + metadata) + wire.message(VIDEO, 0, PICTURES[0]))
        assert bodies(Viewer(server, name), 2) == [
            wire.amf("onMetaData", {"width": 2}),
            PICTURES[0],
        ]


def test_an_encoder_that_waits_for_acknowledgements_and_pings_gets_them(encoder):
    encoder.send(wire.message(5, 0, (5000).to_bytes(4), channel=2))
    encoder.sync()
    counts = []
    for _ in range(3):
        encoder.send_pictures(1, size=5000)
        counts.append(int.from_bytes(encoder.next(3).body))
    assert all(later - count >= 5000 for count, later in itertools.pairwise(counts))


@pytest.mark.parametrize("promise", [None, {"audiocodecid": 10}], ids=["missing", "false"])
def test_pictures_do_not_depend_on_the_metadata(server, name, encoder, promise):
    if promise:
        encoder.send(encoder.frame(DATA, 0, wire.amf("@setDataFrame", "onMetaData", promise)))
    encoder.send(encoder.frame(VIDEO, 0, PICTURES[0]))
    assert received(Viewer(server, name), 1, VIDEO) == [(0, PICTURES[0])]


def test_a_repeated_header_is_dropped_and_a_new_one_is_passed_on(server, name, encoder):
    viewer, new, key = Viewer(server, name), AVC_HEADER + b"720p", wire.video(2, key=True)
    encoder.send(encoder.frame(VIDEO, 0, AVC_HEADER) + encoder.frame(VIDEO, 0, PICTURES[0]))
    assert bodies(viewer, 2) == [AVC_HEADER, PICTURES[0]]
    sent = [(0, AVC_HEADER), (40, PICTURES[1]), (0, new), (80, key)]
    encoder.send(b"".join(encoder.frame(VIDEO, *frame) for frame in sent))
    assert received(viewer, 3) == [(40, PICTURES[1]), (80, new), (80, key)]
    assert bodies(Viewer(server, name), 2) == [new, key]


def test_a_negative_composition_time_passes_unchanged(server, name, encoder):
    sent = [(0, PICTURES[0]), (40, b"\x27\1" + (-40).to_bytes(3, signed=True) + UNITS)]
    encoder.send(b"".join(encoder.frame(VIDEO, *frame) for frame in sent))
    assert received(Viewer(server, name), 2) == sent


def enhanced(fourcc, packet_type=1):
    headers = [b"\x90%brecord" % fourcc, b"\xd4%bcolour" % fourcc]
    return headers, *(b"%c%b%b" % (flag | packet_type, fourcc, UNITS) for flag in (0x90, 0xA0))


TRACKS = [(b"vp09", 2, b"small"), (b"av01", 1, b"large")]
CODECS = {
    "hevc": enhanced(b"hvc1", 3),
    "av1": enhanced(b"av01"),
    "vp9": enhanced(b"vp09"),
    "unknown": enhanced(b"new!"),
    "hevc as codec 12": ([b"\x1c\0\0\0\0r"], b"\x1c\1\0\0\0" + UNITS, b"\x2c\1\0\0\0" + UNITS),
    "mod ex": ([b"\x90av01r"], b"\x97\2abc\1av01key", b"\xa7\2abc\1av01other"),
    "multitrack": (
        [multitrack(VIDEO, 0, track) for track in reversed(TRACKS)],
        multitrack(VIDEO, 1, *TRACKS),
        multitrack(VIDEO, 1, *TRACKS, key=False),
    ),
}
SOUND_HEADERS = [b"\x90OpusOpusHead", b"\x94Opus\0\6", multitrack(AUDIO, 0, (b"mp4a", 1, b"ab"))]


@pytest.mark.parametrize("codec", CODECS)
def test_a_joiner_gets_every_header_and_the_last_key_frame(server, name, encoder, codec):
    headers, key, other = CODECS[codec]
    witness = Viewer(server, name)
    sent = [(AUDIO, body) for body in SOUND_HEADERS]
    sent += [(VIDEO, body) for body in (*headers, key, other, other, key, other)]
    sent += [(AUDIO, b"\x91Opussound")]
    encoder.send(b"".join(encoder.frame(k, 20 * at, body) for at, (k, body) in enumerate(sent)))
    while witness.next(AUDIO).body != b"\x91Opussound":
        pass
    expected = [*headers, *SOUND_HEADERS, key, other, b"\x91Opussound"]
    assert bodies(Viewer(server, name), len(expected)) == expected


def test_ffmpegs_two_tracks_of_each_kind_reach_its_own_player(server, name):
    url, file = server.url(f"live/{name}"), io.BytesIO()
    with av.open(io.BytesIO(media.clip())) as clip, av.open(file, "w", format="flv") as doubled:
        tracks = [doubled.add_stream_from_template(s, opaque=True) for s in [*clip.streams] * 2]
        for packet in (packet for packet in clip.demux() if packet.size):
            for track in tracks[packet.stream.index :: 2]:
                copy = av.Packet(bytes(packet))
                copy.dts, copy.pts, copy.time_base = packet.dts, packet.pts, packet.time_base
                copy.stream, copy.is_keyframe = track, packet.is_keyframe
                doubled.mux(copy)
    encoder, witness = media.AvPublisher(url, file.getvalue()), Viewer(server, name)
    encoder.send(until_ms=1900)
    second_key = media.packets(media.clip())["video"][media.GOP].data
    while not witness.next(VIDEO).body.endswith(second_key):
        pass
    with av.open(url, timeout=20, options={"analyzeduration": "300000"}) as player:
        decoded = set()
        for packet in player.demux():
            if packet.decode():
                decoded.add((packet.stream.type, packet.stream.index))
            if len(decoded) == 4:
                break
    encoder.close()
    assert sorted(kind for kind, _ in decoded) == ["audio", "audio", "video", "video"]
