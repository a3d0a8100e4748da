"""A request's body is never parsed as a request, and no input harms anyone else."""

import random
import socket
from http.client import HTTPResponse
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fanout.http.messages import RequestReader
from tests.http.test_hls import watched
from tests.http.test_requests import exchange, statuses
from tests.support.crowd import Crowd
from tests.support.resources import count_resources
from tests.support.waiting import until
from tests.upgrade.test_handover import upgrade

SMUGGLED = b"GET /smuggled HTTP/1.1\r\nHost: localhost\r\n\r\n"
BODIES = [b'{"a":1}', b"\r\n\r\n", b"0\r\n\r\n", b"\0\xff" * 500, SMUGGLED, SMUGGLED[:9]]
METHODS = [b"GET", b"HEAD", b"HEAD", b"POST", b"PUT", b"OPTIONS", b"DELETE", b"PATCH"]
STATUS_BY_PATH = {
    b"/live/show.m3u8": 200,
    b"/healthz": 200,
    b"/live/show": 200,
    b"/live/none.m3u8": 404,
    b"/%00%ff/%3F.rec/x.flv": 404,
}
INVALID_REQUESTS = {
    b"\x16\3\1": 400,
    b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n": 400,
    b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n": 400,
    b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n": 400,
    b"POST / HTTP/1.1\r\nContent-Length: 30000\r\n\r\n": 413,
}


def format_request(method, path, body=b"", is_chunked=False):
    head = b"%b %b HTTP/1.1\r\nHost: localhost\r\n" % (method, path)
    if not is_chunked:
        return head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:3], body[3:]) if part)
    return head + b"Transfer-Encoding: chunked\r\n\r\n%b0\r\nHost: trailer\r\n\r\n" % chunks


class HttpClient:
    """It stands in for the socket of each HTTPResponse, so that they share one read buffer."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.http_port), 20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self.socket.makefile("rb")
        self.read, self.readline = self._file.read, self._file.readline

    def makefile(self, _mode):
        return self

    def flush(self):
        pass

    def close(self):
        pass

    def disconnect(self):
        self._file.close()
        self.socket.close()

    def read_status(self, method=b"GET"):
        response = HTTPResponse(self, method=method.decode())
        response.begin()
        response.read()
        return response.status


requests = st.tuples(st.sampled_from(METHODS), st.sampled_from(BODIES) | st.binary(), st.booleans())


@given(st.lists(requests, max_size=4), st.lists(st.floats(0, 1), max_size=6))
def test_a_new_reader_resumes_at_any_byte(sent, split_points):
    data = b"".join(format_request(method, b"/a", *body) for method, *body in sent)
    offsets = [0, *sorted(int(point * len(data)) for point in split_points), len(data)]
    received, unfinished = [], b""
    for start, end in pairwise(offsets):
        reader = RequestReader()
        reader.feed(unfinished)
        reader.feed(data[start:end])
        received, unfinished = received + list(reader.requests), reader.unfinished
        assert reader.error is None
    expected = [(method, b"/a", b"localhost") for method, *_ in sent]
    assert [(one.method, one.path, one.headers[b"host"]) for one in received] == expected
    assert unfinished == b""


def test_a_request_over_the_limit_gets_413_after_earlier_responses(serve):
    server, health = serve("--workers", 1), format_request(b"GET", b"/healthz", bytes(16_000))
    for is_chunked in (False, True):
        request = format_request(b"GET", b"/healthz", bytes(30_000), is_chunked)
        responses = exchange(server, health + request)
        assert statuses(responses) == [200, 413]
        assert responses.endswith(b"the request is over 16384 bytes\n")


def test_requests_with_a_body_survive_a_move_to_another_worker(serve):
    server = serve()
    publisher, _ = watched(server)
    request, clients = format_request(b"HEAD", b"/live/show.m3u8", b'{"a":1}'), []
    for _ in range(80):
        clients.append(client := HttpClient(server))
        client.socket.sendall(request * 2)
        assert [client.read_status(b"HEAD") for _ in range(2)] == [200, 200]
    for client in clients:
        client.disconnect()
    until(lambda: not server.actors("http"))
    publisher.close()


def test_a_connection_that_has_posted_a_body_survives_an_upgrade(serve):
    server = serve("--workers", 1)
    client, request = HttpClient(server), format_request(b"POST", b"/healthz", b'{"a":1}')
    client.socket.sendall(request + request[:-3])
    assert client.read_status() == 405
    assert "closed" not in upgrade(server)
    client.socket.sendall(request[-3:] + format_request(b"GET", b"/healthz"))
    assert [client.read_status(), client.read_status()] == [405, 200]
    client.disconnect()


def generate_pipeline(rng, fragment_count):
    """Returns the fragments to send, and the method and expected status of each request."""
    data, expected = b"", []
    for _ in range(rng.randint(1, 6)):
        method, path = rng.choice(METHODS), rng.choices(list(STATUS_BY_PATH), [4, 1, 1, 1, 1])[0]
        body = rng.choice([b"", rng.randbytes(rng.randrange(60)), *BODIES])
        data += format_request(method, path, body, is_chunked=rng.random() < 0.4)
        status = STATUS_BY_PATH[path] if method in (b"GET", b"HEAD") else 405
        expected.append((method, 200 if method == b"OPTIONS" else status))
    offsets = sorted(rng.choices(range(len(data) + 1), k=fragment_count - 1))
    if rng.random() < 0.3:
        request, status = rng.choice(list(INVALID_REQUESTS.items()))
        data, expected = data + request, [*expected, (b"GET", status)]
    return [data[start:end] for start, end in pairwise([0, *offsets, len(data)])], expected


def test_arbitrary_requests_through_moves_and_upgrades(serve):
    """The `serve` fixture fails the test if any actor has crashed."""
    rng, server = random.Random(1), serve()
    server.plant_everywhere("import fanout.connection.seating as s; s.PLACEMENT_TIMEOUT = 10")
    crowd = Crowd(server, 1)
    initial_counts = count_resources(server)
    publisher, _ = watched(server)
    for _ in range(2):
        pipelines = {HttpClient(server): generate_pipeline(rng, 4) for _ in range(60)}
        for index in range(4):
            for client, (fragments, _) in pipelines.items():
                client.socket.sendall(fragments[index])
            if index == 1:
                assert "closed" not in upgrade(server)
        for client, (_, expected) in pipelines.items():
            assert [(method, client.read_status(method)) for method, _ in expected] == expected
            client.disconnect()
    publisher.close()
    until(lambda: sum_counts(count_resources(server)) == sum_counts(initial_counts))
    crowd.assert_nothing_was_lost()


def sum_counts(counts):
    """An upgrade may put a client on another worker."""
    return [sum(column) for column in zip(*counts, strict=True)]
