"""The public port, and what it does with bad requests."""

import re
import socket
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanout.config import load_settings
from fanout.errors import UserError
from fanout.http.messages import HttpError, RequestReader
from fanout.http.routes import route_of
from tests.support.clients import Publisher
from tests.support.crowd import Crowd
from tests.support.downloads import Download

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: fanout\r\n\r\n"


def exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.http_port), 20) as sock:
        sock.sendall(data)
        return sock.makefile("rb").read()


def statuses(answers):
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", answers)]


def test_the_public_port_lists_nothing_and_a_missing_stream_is_not_found(serve):
    server = serve()
    Publisher(server).send_pictures(1)
    for method, path, answer in [
        ("GET", "/healthz?from=balancer", (200, b"ok\n")),
        ("HEAD", "/healthz", (200, b"")),
        ("POST", "/healthz", (405, b"method not allowed\n")),
        ("GET", "/", (404, b"not found\n")),
        ("GET", f"/{'x' * 300}.flv", (404, b"not found\n")),
        ("GET", f"/live/show.m3u8?{'x&' * 3000}", (414, b"the URL is over 4096 bytes\n")),
    ]:
        response = server.get(path, method)
        assert (response.status, response.body) == answer
    for ending in (".flv", ".ts", ".mp4", ".m3u8", ".hls/media.m3u8", ".hls/a-1.m4s"):
        response = server.get(f"/live/none{ending}")
        assert (response.status, response.body) == (404, b"the stream is not on air\n")
    pages = [server.get(path) for path in ("/live/show", "/live/none", "/live", "/streams")]
    assert [page.status for page in pages] == [200, 404, 404, 404]
    assert len({page.body for page in pages}) == 1
    assert [row.name for row in server.actors("stream")] == ["live/show"]


def test_a_name_is_percent_decoded(serve):
    server = serve()
    Publisher(server, "my shöw.ts").send_headers().send_pictures(1, sound=True)
    assert Download(server, "/live/my%20sh%C3%B6w.ts.flv").flv_tracks() == {"audio", "video"}


def test_a_stream_may_lie_in_a_folder_named_like_one_of_ours():
    assert route_of(b"/live/a.hls/b.flv") == ("flv", "live/a.hls/b", "")
    assert route_of(b"/live/a.hls/b.m3u8") == ("hls", "live/a.hls/b", "")


def test_only_the_listed_sites_may_embed(serve):
    server = serve("--allow-origins", "HTTPS://a.example:443/", "--allow-origins", "http://b:81")
    Publisher(server).send_headers().send_pictures(1, sound=True)
    for origin, allowed in [
        ("https://a.example", True),
        ("http://b:81", True),
        ("http://b", False),
    ]:
        for path in ("/live/show.flv", "/live/none.m3u8"):
            headers = server.get(path, "HEAD", Origin=origin).headers
            assert headers["Access-Control-Allow-Origin"] == (origin if allowed else None)
            assert headers["Vary"] == "Origin"
    policy = server.get("/live/show").headers["Content-Security-Policy"]
    assert policy.endswith("frame-ancestors 'self' https://a.example http://b:81")
    closed = serve("--workers", 1).get("/live/show", Origin="https://a.example").headers
    assert closed["Access-Control-Allow-Origin"] is None
    assert closed["Content-Security-Policy"].endswith("frame-ancestors 'self'")


def test_bad_requests_are_refused_with_their_cause_and_harm_nobody(serve):
    server = serve()
    crowd = Crowd(server, 2)
    slow = socket.create_connection(("127.0.0.1", server.http_port), 20)
    slow.sendall(HEALTH[:-2])
    assert statuses(exchange(server, b"\3\0\0\0")) == [400]
    server.logs("this is not a valid HTTP request")
    for request in (HEALTH[:-2] + b"X: y\r\n" * 4000, b"GET /" + b"a" * 20_000):
        assert statuses(exchange(server, request)) == [431]
    server.logs("the request is over 16384 bytes")
    last = HEALTH.replace(b"Host: fanout", b"Connection: close")
    assert statuses(exchange(server, HEALTH * 1000 + last)) == [200] * 1001
    talker = Download(server, "/live/s0.flv")
    talker.socket.sendall(HEALTH)
    server.logs("it sent more after its request")
    with slow:
        assert slow.recv(1) == b""
    server.logs("its request took over 10 s")
    crowd.assert_nothing_was_lost()


def test_past_the_limit_of_connections_a_client_is_told_so(serve):
    server = serve("--max-connections", 10, "--workers", 1)
    held = [socket.create_connection(("127.0.0.1", server.http_port), 20) for _ in range(10)]
    answer = exchange(server, b"")
    assert statuses(answer) == [503]
    assert answer.endswith(b"the server has 10 connections, its limit\n")
    for sock in held:
        sock.close()


@given(st.lists(st.integers(0, 2 * len(HEALTH)), max_size=6))
def test_requests_may_be_split_anywhere(cuts):
    reader, edges = RequestReader(), [0, *sorted(cuts), 2 * len(HEALTH)]
    for start, end in pairwise(edges):
        reader.feed((HEALTH * 2)[start:end])
    assert [(request.path, request.headers) for request in reader.requests] == [
        (b"/healthz", {b"host": b"fanout"})
    ] * 2


PIECES = st.sampled_from(
    [b"/", b"%", b"?", b"#", b".hls/", b".flv", b"%ff", b"*", b"http://", b":"]
)


@given(st.lists(PIECES | st.binary(max_size=3), max_size=8))
def test_any_target_gives_a_route_or_an_http_error(pieces):
    reader = RequestReader()
    reader.feed(b"GET %b HTTP/1.1\r\n\r\n" % b"".join(pieces))
    assert reader.requests or reader.error.status == 400
    try:
        routes = [route_of(request.path) for request in reader.requests]
    except HttpError as error:
        assert error.status == 404  # noqa: PT017
    else:
        assert all(route.name and "?" not in route.name for route in routes)


@pytest.mark.parametrize("origin", ["example.com", "https://example.com/page", "https://a b"])
def test_what_is_no_origin_is_refused(origin):
    with pytest.raises(UserError, match="Expected sites such as"):
        load_settings({"allow_origins": origin})
