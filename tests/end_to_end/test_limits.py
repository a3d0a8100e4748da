"""Input past each limit is refused, with its cause logged, while a healthy viewer loses nothing."""

import contextlib
import re
import resource
import socket
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.clients import Client, Publisher, Viewer, numbers, refusal
from tests.support.crowd import Crowd
from tests.support.waiting import until
from tests.support.wire import COMMAND, VIDEO, proxy_line

SPARE_MEMORY = 200 << 20
CPU_SECONDS = 20
HUGE = 0xFFFFFF


@pytest.fixture
def capped(serve):
    """Starts a server whose workers die if they take much more memory or CPU time."""
    crowds = []

    def start(*flags):
        server = serve(*flags)
        for pid in server.children():
            status = Path(f"/proc/{pid}/status").read_text()
            memory = (int(re.search(r"VmSize:\s+(\d+)", status)[1]) << 10) + SPARE_MEMORY
            resource.prlimit(pid, resource.RLIMIT_AS, (memory, memory))
            resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        crowds.append(Crowd(server, 2))
        return server

    yield start
    crowds[0].assert_nothing_was_lost()


def opening(type, size, channel):
    """The header of a message that claims this size."""
    return wire.basic_header(0, channel) + bytes(3) + size.to_bytes(3) + bytes([type, 1, 0, 0, 0])


def chunk_size(size):
    return wire.message(1, 0, size.to_bytes(4), channel=2)


def assert_closed_for(server, client, data, cause):
    before = server.log.count(cause)
    with contextlib.suppress(ConnectionError):
        client.send(data)
    client.wait_for_close()
    until(lambda: server.log.count(cause) > before)


def test_protocol_limits(capped):
    server = capped()
    part = bytes([VIDEO, 0, 0, 1]) + bytes(7) + b"x" + bytes(4)
    harmless = wire.command("releaseStream", 0, None)
    for_anyone = {
        "type 9 is over 65536 bytes": opening(VIDEO, 65537, 6),
        "type 20 is over 65536 bytes": opening(COMMAND, 65537, 6),
        "nested more than 32 deep": wire.message(COMMAND, 0, b"\x0a\0\0\0\1" * 1000),
        "more than 64 chunk streams": b"".join(opening(VIDEO, 0, n) for n in range(4, 80)),
        "too much for a client that does not publish": wire.message(99, 0, bytes(60_000)) * 3,
        "commands too fast": harmless * 300,
    }
    for cause, data in for_anyone.items():
        assert_closed_for(server, Client(server), data, cause)
    unfinished = [opening(VIDEO, HUGE, channel) + bytes(1 << 20) for channel in range(4, 44)]
    for_publishers = {
        "type 20 is over 65536 bytes": opening(COMMAND, 65537, 6),
        "unfinished messages hold more than": chunk_size(1 << 20) + b"".join(unfinished),
        "an aggregate has over 1000 parts": wire.message(22, 0, part * 1001),
        "commands too fast": harmless * 300,
    }
    for cause, data in for_publishers.items():
        assert_closed_for(server, Publisher(server), data, cause)
    assert "longer than 255 characters" in refusal(server, "x" * 300)
    server.logs("longer than 255 characters")


def test_memory_follows_the_bytes_and_not_what_is_declared(capped):
    server = capped()
    declared = b"".join(opening(VIDEO, HUGE, channel) + bytes(128) for channel in range(4, 60))
    for number in range(10):  # 9 GB in all
        publisher = Publisher(server, f"liar{number}")
        publisher.send(declared)
        publisher.sync()
    assert max(row.bytes for row in server.actors("publisher")) < 2 * len(declared)


def test_a_key_frame_of_the_largest_size_passes(capped):
    server = capped()
    publisher, viewer = Publisher(server), Viewer(server)
    body = wire.video(0, True, HUGE - 5)
    publisher.send(chunk_size(4096) + wire.message(VIDEO, 0, body, stream_id=1, size=4096))
    assert viewer.frame().body == body


def test_a_stream_without_key_frames_is_not_kept(capped):
    server = capped()
    publisher = Publisher(server)
    publisher.send(chunk_size(1 << 21))
    for number in range(300):
        body = wire.video(number, number == 0, 1 << 20)
        publisher.send(wire.message(VIDEO, 40 * number, body, stream_id=1, size=1 << 21))
    server.logs("live/show lacks key frames")
    viewer, publisher.number = Viewer(server), 300
    publisher.send(chunk_size(128) + publisher.pictures(1))
    assert numbers([viewer.frame()]) == [300]


def test_clients_that_dawdle_are_closed(capped):
    server = capped("--idle-timeout", 11)
    with socket.create_connection(("127.0.0.1", server.port), 20) as shy:
        shy.send(b"\3" + bytes(100))
        idle, silent = Client(server), Publisher(server)
        assert shy.recv(1) == b""
    idle.wait_for_close()
    silent.wait_for_close()
    for cause in ("handshake took over 10 s", "neither publishes nor plays", "no frame came"):
        server.logs(cause)


def connect_until_closed(server, **options):
    clients = []
    with pytest.raises((EOFError, ConnectionError)):
        clients.extend(Client(server, **options) for _ in range(30))
    return clients


def test_viewers_leave_the_last_connections_to_publishers(capped):
    server = capped("--max-connections", 20)
    viewers = [Viewer(server, "s0") for _ in range(15)]
    assert "close to its limit of connections" in refusal(server)
    server.clients.pop().close()
    until(lambda: not server.actors("connection"))
    assert Publisher(server).answer["code"] == "NetStream.Publish.Start"
    assert connect_until_closed(server) == []
    server.logs("the server has 20 connections, its limit")
    viewers.pop().close()
    viewers.pop().close()
    until(lambda: len(server.actors("viewer")) == 15)
    assert refusal(server) is None


def test_one_address_is_limited_over_all_workers_and_loopback_is_not(serve):
    server = serve("--max-per-address", 3, "--proxies", "127.0.0.9")
    assert len([Client(server) for _ in range(5)]) == 5

    def connect_from(host):
        return connect_until_closed(server, source="127.0.0.9", prefix=proxy_line(host))

    first = connect_from("192.0.2.2")
    assert len(first) == len(connect_from("192.0.2.3")) == len(connect_from("2001:db8::1")) == 3
    assert connect_from("2001:db8::2") == []
    server.logs("its address has 3 connections, the limit [")
    first[0].close()
    until(lambda: connect_from("192.0.2.2"))


def test_streams_are_limited_but_not_by_viewers_and_not_for_a_returning_publisher(capped):
    server = capped("--max-streams", 3)
    Viewer(server, "nothing")
    third = Publisher(server, "third")
    assert third.answer["code"] == "NetStream.Publish.Start"
    third.close()
    server.logs("live/third is off air")
    assert (
        Publisher(server, "fourth").answer["description"] == "the server has 3 streams, its limit"
    )
    server.logs("the server has 3 streams")
    assert Publisher(server, "third").answer["code"] == "NetStream.Publish.Start"
