"""Nothing that one RTMP client sends affects the server's actors, descriptors or counts."""

import contextlib
import math
import random
import socket
from urllib.parse import quote

import pytest

from tests.support import media, wire
from tests.support.clients import Client, Publisher, Viewer, numbers
from tests.support.resources import count_resources
from tests.support.waiting import until
from tests.support.wire import AUDIO, COMMAND, DATA, VIDEO
from tests.upgrade.test_handover import upgrade

SEED, CLIENT_COUNT, STEP_COUNT = 1, 48, 12
NAMES = ["a", "b", "a?ts", "a?fanout_via=" + "x" * 12, "\0", "a\n\x1b[2J", "?", "..", "é" * 250]
NAMES += ["x" * 300, "a?k=%ff%ed%a0%80", "%3Fmp4", "\x7f/\u202e"]
VALUES = [None, True, False, 0, -1, 1e300, math.nan, math.inf, "", "a", [], {"a": [math.nan]}]
COMMANDS = ["closeStream", "deleteStream", "FCUnpublish", "pause", "receiveAudio", "receiveVideo"]
COMMANDS += ["createStream", "seek", "FCPublish", "unknown"]
TIMESTAMPS = [0, 40, 0xFFFFFE, 0xFFFFFF, 1 << 31, (1 << 32) - 1]
LONE_SURROGATE = b"\x02\x00\x03\xed\xa0\x80"
"""An AMF0 string."""


def read_flv_tags(flv):
    offset = 13
    while offset < len(flv):
        end = offset + 11 + int.from_bytes(flv[offset + 1 : offset + 4])
        yield flv[offset], int.from_bytes(flv[offset + 4 : offset + 7]), flv[offset + 11 : end]
        offset = end + 4


def corrupt_bytes(rng, data):
    index = rng.randrange(min(len(data), rng.choice([2, 8, 40])))
    return data[:index] + rng.randbytes(rng.randrange(3)) + rng.choice([data[index + 1 :], b""])


def generate_media(rng):
    start, error_rate = rng.choice(TIMESTAMPS), rng.choice([0, 0.05, 0.3])
    for kind, time, body in list(read_flv_tags(media.clip(seconds=1, size=(64, 64))))[:20]:
        if rng.random() < error_rate:
            body, time = corrupt_bytes(rng, body), rng.choice([time, *TIMESTAMPS])
        yield wire.message(kind, start + time, body, channel=kind, stream_id=1)


def generate_request(rng):
    """Most names are ordinary and rarely shared, since a second publisher only waits."""
    ordinary_name = wire.amf(f"s{rng.randrange(CLIENT_COUNT)}")
    name = rng.choices([ordinary_name, wire.amf(rng.choice(NAMES)), LONE_SURROGATE], [14, 5, 1])[0]
    body = wire.amf(rng.choice(["play", "publish"]), rng.choice(VALUES), None) + name
    return wire.message(COMMAND, 0, body, stream_id=rng.choice([0, 1, (1 << 32) - 1]))


def generate_step(rng):
    match rng.choice(["request"] * 3 + ["command", "media"] * 2 + ["control", "data", "partial"]):
        case "request":
            return generate_request(rng)
        case "command":
            values = rng.choices(VALUES, k=3)
            return wire.command(rng.choice(COMMANDS), *values, stream_id=1)
        case "media":
            return b"".join(generate_media(rng))
        case "control":
            return wire.message(rng.randrange(2, 8), 0, rng.randbytes(rng.randrange(8)), channel=2)
        case "data":
            body = wire.amf("onMetaData", {"width": rng.choice(VALUES)}) + LONE_SURROGATE
            aggregate = wire.aggregate((DATA, 1 << 31, body), (AUDIO, 0, wire.audio(0)))
            return wire.message(*rng.choice([(DATA, 0, body), (22, (1 << 32) - 1, aggregate)]))
    channel = rng.choice([10, 64, 65599])
    return wire.chunks(VIDEO, rng.choice(TIMESTAMPS), bytes(500), channel=channel)[0]


def generate_fragments(rng, count):
    """One client's input, split at arbitrary bytes."""
    data = generate_request(rng) + b"".join(generate_step(rng) for _ in range(STEP_COUNT))
    offsets = sorted(rng.choices(range(len(data)), k=count - 1))
    return [data[start:end] for start, end in zip([0, *offsets], [*offsets, None], strict=True)]


def request_formats(server):
    """Starts a Packager of each format for some of the streams."""
    names = [quote(name) for name in sorted(server.streams())]
    names = random.Random(SEED).sample(names, min(len(names), 8))
    for path in (f"{name}.{format}" for name in names for format in ("flv", "ts", "mp4", "m3u8")):
        server.clients.append(sock := socket.create_connection(("127.0.0.1", server.http_port)))
        sock.sendall(f"GET /{path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())


def test_arbitrary_sequences_across_an_upgrade(serve):
    """The `serve` fixture fails the test if any actor has crashed."""
    rng, server = random.Random(SEED), serve("--grace", 1)
    initial_counts = count_resources(server)
    publisher, viewer = Publisher(server), Viewer(server)
    inputs = {Client(server): generate_fragments(rng, 8) for _ in range(CLIENT_COUNT)}
    for round_index in range(8):
        for client, fragments in inputs.items():
            with contextlib.suppress(ConnectionError):  # the server may close such a client
                client.send(fragments[round_index])
        request_formats(server)
        publisher.send_pictures(10)
        received = numbers(viewer.pictures_up_to(publisher.number - 1))
        assert received == list(range(publisher.number - 10, publisher.number))
        server.settle()
        if round_index == 3:
            upgrade(server)
    for client in server.clients:
        client.close()
    until(lambda: count_resources(server) == initial_counts, 30)


@pytest.mark.parametrize(
    "method",
    ["connection.rtmp_viewer.RtmpViewer.__init__", "public.connection.PublicConnection.resume"],
)
def test_a_session_that_cannot_be_built_is_closed_alone(serve, method):
    server = serve(may_crash=True)
    initial_counts, doormen = count_resources(server), server.actors("doorman")
    server.plant_everywhere(f"""
        import fanout
        def raise_after(*arguments, method=fanout.{method}):
            method(*arguments)
            raise RuntimeError("injected")
        fanout.{method} = raise_after
    """)
    if method.endswith("resume"):
        server.plant_everywhere("""
            import _socket, fanout
            peer, sock = _socket.socketpair()
            connection = fanout.public.connection.PublicConnection
            context = __import__("actors").registry.names["writer"].context
            original = connection.start(context, sock, "127.0.0.1:1").inbox.owner
            original.owns_socket = False
            original.cancel_triggers()
            original.kill()
            named("doorman").ask(original.save())
            __import__("gevent").socket.wait_read(peer.fileno(), 5)
            assert peer.recv(1) == b""
            peer.close()
        """)
    else:
        client = Client(server)
        client.call("play", "show")
        client.wait_for_close()
    until(lambda: count_resources(server) == initial_counts)
    assert {row.id for row in server.actors("doorman")} == {row.id for row in doormen}
    assert "injected" in server.log


def test_a_session_that_the_doorman_refuses_is_closed(serve):
    server = serve()
    initial_counts = count_resources(server)
    server.plant_everywhere("__import__('actors').registry.names['doorman'].mailbox.limit = 0")
    client = Client(server)
    client.call("publish", "show")
    client.wait_for_close()
    until(lambda: count_resources(server) == initial_counts)
    server.logs("did not accept its session")
