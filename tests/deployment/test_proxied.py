"""The PROXY protocol against a real server, with the test as the proxy."""

import pytest

from tests.deployment.support import binary_header, dial, fetch, proxy_block, with_key
from tests.support.clients import Client, Publisher, Viewer, numbers, refusal
from tests.support.waiting import until
from tests.support.wire import proxy_line

NO_KEY = "publishing needs the stream's key, as ?key="


def test_handlers_blocks_logs_and_the_console_see_the_true_client(serve, telling):
    server = serve("--proxies", "127.0.0.0/24", *telling)
    publisher = Publisher(server, with_key(server), prefix=proxy_line("192.0.2.1"))
    viewer = Viewer(server, prefix=proxy_block("2001:db8::7", 555, tlvs=b"\4\0\2ab"))
    publisher.send_pictures(1)
    assert numbers([viewer.frame()]) == [0]
    assert fetch(server.http_port, "/live/none.flv", proxy_block("192.0.2.3")).status == 404
    for line in ("publishes: 192.0.2.1", "plays: rtmp 2001:db8::7", "plays: flv 192.0.2.3"):
        server.logs(line)
    assert server.only("viewer").peer == "[2001:db8::7]:555"
    server.run("kick", server.only("viewer").id, "--block", 60)
    assert "blocked" in refusal(server, prefix=proxy_line("2001:db8::7", 556))
    server.logs("[2001:db8::7]:556")
    assert "blocked" in refusal(server, prefix=proxy_line("2001:db8::8"))
    assert refusal(server, prefix=proxy_line("2001:db8:0:1::7")) is None


def test_a_header_from_anyone_else_or_a_second_one_is_refused(serve):
    server = serve("--proxies", "127.0.0.9")
    for header in (proxy_line("192.0.2.1"), proxy_block("192.0.2.1")):
        for source, prefix in (("127.0.0.1", header), ("127.0.0.9", proxy_line("::2") + header)):
            with pytest.raises((EOFError, ConnectionError)):
                Client(server, source=source, prefix=prefix)
            response = fetch(server.http_port, "/healthz", prefix, source)
            assert response.status == 400
            assert b"only the addresses in --proxies" in response.body
    server.logs("this port speaks RTMP; only the addresses in --proxies")
    assert "192.0.2.1" not in server.log


def test_a_listed_address_may_speak_for_itself_but_nobody_publishes_without_a_key(serve):
    server = serve("--proxies", "127.0.0.1", "--demo")
    local = binary_header(command=0x20, transport=0)
    for prefix in (local, b"PROXY UNKNOWN\r\n", proxy_line("127.0.0.1")):
        assert Publisher(server, prefix=prefix).answer["description"] == NO_KEY
        assert fetch(server.http_port, "/healthz", prefix).status == 200
    assert Viewer(server, "demo", prefix=local).frame().body
    assert server.only("viewer").peer.startswith("127.0.0.1:")


def test_a_proxied_client_needs_its_key_after_its_proxy_is_unlisted(serve, write):
    server = serve("--config", write('proxies = ["127.0.0.1"]', "fanout.toml"))
    client = Client(server, prefix=proxy_line("192.0.2.1"))
    write("", "fanout.toml")
    assert "changed: proxies" in server.run("reload")
    client.call("publish", "show", "live")
    assert client.status()["description"] == NO_KEY
    assert Publisher(server).answer["code"] == "NetStream.Publish.Start"


def test_a_listed_cache_behind_the_balancer_has_no_limit_of_its_own(serve):
    server = serve("--proxies", "127.0.0.1", "--caches", "192.0.2.80", "--max-per-address", 1)
    Publisher(server, with_key(server), prefix=proxy_line("192.0.2.9")).send_pictures(1)
    for host in ("192.0.2.80", "192.0.2.80", "192.0.2.1"):
        Viewer(server, prefix=proxy_line(host))
    assert fetch(server.http_port, "/healthz", proxy_line("192.0.2.80")).status == 200
    response = fetch(server.http_port, "/healthz", proxy_line("192.0.2.1"))
    assert (response.status, response.body) == (503, b"its address has 1 connections, the limit\n")


def test_headers_may_come_in_pieces_but_count_meanwhile_and_have_a_deadline(serve):
    server = serve("--proxies", "127.0.0.1", "--max-connections", 10, "--workers", 1)
    header = proxy_block("192.0.2.1")
    slow, wrong, *silent = server.clients = [dial(server.http_port) for _ in range(10)]
    slow.sendall(header[:5])
    wrong.sendall(b"PRO")
    until(lambda: len(server.actors("proxied")) == 10)
    with pytest.raises((EOFError, ConnectionError)):
        Client(server, prefix=header)
    server.logs("the server has 10 connections, its limit")
    wrong.sendall(b"\3")
    server.logs("its PROXY header is malformed")
    slow.sendall(header[5:] + b"GET /healthz HTTP/1.0\r\n\r\n")
    assert slow.recv(100).startswith(b"HTTP/1.1 200")
    assert {sock.recv(1) for sock in silent} == {b""}
    server.logs("no whole PROXY header came in 5 s")
    until(lambda: not server.actors("http"))
    assert len([Client(server, prefix=header) for _ in range(10)]) == 10
