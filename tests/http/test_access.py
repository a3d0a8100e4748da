"""Who may read the HTTP listeners, and as which address."""

import stat
import subprocess

import pytest

from fanout.config import load_settings
from fanout.control.requests import Kick
from fanout.errors import UserError
from tests.deployment.support import fetch, with_key
from tests.http.test_requests import exchange, statuses
from tests.support import media
from tests.support.clients import Client, Publisher
from tests.support.downloads import HlsPlayer, LivePublisher
from tests.support.programs import fanout, need
from tests.support.waiting import until
from tests.support.wire import proxy_line
from tests.upgrade.test_handover import upgrade

PRIVATE_ONLY = """
    from fanout import Reject
    def on_play(request):
        if not request.address.startswith(("10.", "127.")):
            raise Reject(f"not for {request.address}")
"""
EXPIRING_LINK = """
    import os
    from fanout import Reject
    def on_play(request):
        if os.path.exists(__file__ + ".expired"):
            raise Reject("this link has expired")
"""


def test_a_loopback_listener_refuses_a_foreign_or_missing_host(configured):
    server = configured("", "--admin", "127.0.0.1:0", "--workers", 1)
    Publisher(server).send_pictures(1)
    targets = [(server.http_port, "/live/show"), (server.admin_port, "/streams")]

    def get_statuses(host):
        return {fetch(port, path, Host=host).status for port, path in targets}

    for host in ("evil.example", "localhost.evil.example:80", "127.0.0.1.example", "192.0.2.1"):
        assert get_statuses(host) == {403}
    for host in ("localhost", "LOCALHOST.:80", "a.localhost", "127.0.0.2:1", "[::1]:8080"):
        assert get_statuses(host) == {200}
    assert statuses(exchange(server, b"GET /live/show.flv HTTP/1.0\r\n\r\n")) == [400]
    assert statuses(exchange(server, b"GET /healthz HTTP/1.0\r\n\r\n")) == [200]
    server.config.write_text('allow_hosts = ["Live.Example"]')
    server.run("reload")
    assert (get_statuses("live.example:8080"), get_statuses("evil.example")) == ({200}, {403})


def test_any_host_passes_off_loopback_and_through_a_load_balancer(serve):
    public = serve("--http", "0.0.0.0:0", "--workers", 1)
    assert fetch(public.http_port, "/live/none.flv", Host="live.example").status == 404
    proxied = serve("--proxies", "127.0.0.1", "--workers", 1)
    header = proxy_line("192.0.2.1")
    assert fetch(proxied.http_port, "/live/none.flv", header, Host="live.example").status == 404


def test_a_load_balancer_must_send_a_proxy_header(serve):
    server = serve("--proxies", "127.0.0.1", "--workers", 1)
    with pytest.raises((EOFError, ConnectionError)):
        Client(server)
    with pytest.raises(ConnectionError):
        fetch(server.http_port, "/healthz")
    server.logs("an address in --proxies must send a PROXY header")
    with pytest.raises(
        UserError, match=r"10\.0\.0\.0/24 in proxies overlaps 10\.0\.0\.5 in caches"
    ):
        load_settings({"proxies": "10.0.0.0/24", "caches": "10.0.0.5"})


def test_the_forwarded_address_counts_only_from_a_listed_cache(serve, write):
    server = serve("--caches", "127.0.0.8/30", "--handlers", write(PRIVATE_ONLY), "--workers", 1)

    def get_body(forwarded, source="127.0.0.9", path="/live/none.flv", prefix=b""):
        headers = {"X-Forwarded-For": forwarded} if forwarded else {}
        return fetch(server.http_port, path, prefix, source, **headers).body.decode().strip()

    for forwarded in ("192.0.2.1", "10.0.0.1, 192.0.2.1", "192.0.2.1:99,127.0.0.10"):
        for path in ("/live/none.flv", "/live/none.m3u8", "/live/none.hls/a-1.m4s"):
            assert get_body(forwarded, path=path) == "not for 192.0.2.1"
    assert get_body("[2001:DB8::1]:99") == "not for 2001:db8::1"
    assert get_body("10.0.0.1") == get_body("192.0.2.1", "127.0.0.1") == "the stream is not on air"
    for forwarded in ("", "unknown", "10.0.0.1,"):
        assert "must send its client's IP address" in get_body(forwarded)
    assert "only the addresses in --proxies" in get_body("10.0.0.1", prefix=proxy_line("10.0.0.1"))


def test_a_block_reaches_only_its_client_behind_a_cache(serve, write):
    server = serve("--caches", "127.0.0.1", "--handlers", write(PRIVATE_ONLY), "--workers", 1)
    LivePublisher(server, media.clip(seconds=30), server.url(f"live/{with_key(server)}"))
    server.logs("live/show is on air")
    first, second = ({"X-Forwarded-For": f"10.0.0.{number}"} for number in (1, 2))
    HlsPlayer(server, **first)
    viewer = server.only("viewer")
    assert viewer.peer.startswith("10.0.0.1:")
    server.ask(Kick(viewer.id, 60), str)
    assert [server.get("/live/show.m3u8", **one).status for one in (first, second)] == [403, 200]


def test_a_shared_media_playlist_url_is_refused_after_its_link_has_expired(serve, write):
    handlers = write(EXPIRING_LINK)
    server = serve("--handlers", handlers)
    LivePublisher(server, media.clip(seconds=40))
    server.logs("live/show is on air")
    player = HlsPlayer(server)
    _, older, newer, *_ = player.files(player.wait_for("#EXTINF", 2))
    assert [server.get(path).status for path in (older, newer)] == [200, 200]
    command = [need("ffmpeg"), "-v", "quiet", "-nostdin", "-i", server.http("live/show.m3u8")]
    command += ["-frames:v", str(8 * media.GOP), "-an", "-c", "copy", "-f", "framecrc", "-"]
    ffmpeg = subprocess.Popen(command, stdout=subprocess.PIPE)
    until(lambda: len(server.actors("viewer")) == 2)
    handlers.with_suffix(".py.expired").touch()
    expired = (403, b"this link has expired\n")
    for response in (
        server.get(player.url, **{"User-Agent": "another player"}),
        fetch(server.http_port, player.url, source="127.0.0.2"),
    ):
        assert (response.status, response.body) == expired
    upgrade(server)
    assert [server.get(path).status for path in (newer, older, newer)] == [200, 403, 403]
    unplayed = until(lambda: (last := player.files()[-1]) != newer and last)
    assert [server.get(unplayed).status for _ in range(2)] == [200, 403]
    assert ffmpeg.communicate(timeout=60)[0].count(b"\n0,") == 8 * media.GOP


def test_off_loopback_the_admin_listener_needs_the_generated_token(serve, tmp_path):
    flags = "--admin", "0.0.0.0:0", "--state-dir", tmp_path, "--workers", 1
    server = serve(*flags)

    def get_statuses(authorization):
        paths = "/", "/streams", "/metrics"
        return {
            fetch(server.admin_port, path, Authorization=authorization).status for path in paths
        }

    assert get_statuses("") == {401}
    token = server.run("token").strip()
    assert fetch(server.admin_port, "/streams").headers["WWW-Authenticate"] == "Bearer"
    for wrong in ("Bearer", "Bearer é", f"Bearer {token[:-1]}", f"Basic {token}"):
        assert get_statuses(wrong) == {401}
    assert get_statuses(f"bearer {token}") == {200}
    assert stat.S_IMODE((tmp_path / "api_token.json").stat().st_mode) == 0o600
    rotated = server.run("token", "--rotate").strip()
    upgrade(server)
    assert (get_statuses(f"Bearer {token}"), get_statuses(f"Bearer {rotated}")) == ({401}, {200})
    shared = fanout("token", "--rotate", "--state-dir", tmp_path).stdout.strip()
    until(lambda: get_statuses(f"Bearer {rotated}") == {401})
    assert get_statuses(f"Bearer {shared}") == {200}
    assert rotated not in server.log
    server.stop()
    assert fanout("token", "--state-dir", tmp_path).stdout.strip() == shared


def test_a_configured_api_token_changes_on_reload_and_is_never_shown(configured):
    server = configured('api_token = "first-secret"', "--admin", "0.0.0.0:0", may_crash=True)

    def get_status(token):
        return fetch(server.admin_port, "/streams", Authorization=f"Bearer {token}").status

    assert (get_status("first-secret"), server.run("token")) == (200, "first-secret\n")
    server.config.write_text('api_token = "second secret"')
    result = fanout("reload", "--control", server.control)
    assert "api_token cannot be that" in result.stderr
    server.config.write_text("")
    assert "changed: api_token" in server.run("reload")
    assert (get_status("first-secret"), get_status("")) == (401, 401)
    assert get_status(server.run("token").strip()) == 200
    assert "secret" not in server.log + result.stderr.replace(str(server.config), "")
