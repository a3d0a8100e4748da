import io

from tests.deployment.fronts import Haproxy
from tests.deployment.support import with_key
from tests.support import media
from tests.support.clients import Viewer
from tests.support.downloads import HlsPlayer, LivePublisher
from tests.support.waiting import until

BEHIND_PROXY = ("--proxies", "127.0.0.9", "--workers", 1)


def test_rtmps_and_https_play_through_and_the_true_client_is_seen(serve, front, telling):
    server, flv = serve(*BEHIND_PROXY, "--grace", 1, *telling), media.clip()
    haproxy, name = front(Haproxy, server, [server, server]), with_key(server)
    trust = {"tls_verify": "1", "ca_file": str(haproxy.certificate)}
    url = f"rtmps://localhost:{haproxy.publish_port}/live/{name}"
    publisher = media.AvPublisher(url, flv, **trust)
    publisher.send(until_ms=800)
    viewers = [
        media.AvViewer(f"rtmps://localhost:{haproxy.rtmps_port}/live/show", **trust),
        media.AvViewer(f"https://localhost:{haproxy.https_port}/live/show.flv", **trust),
    ]
    Viewer(haproxy, source="127.0.0.5")
    until(lambda: server.top().viewers == 3)
    server.settle()
    missing = haproxy.get("/live/none.flv?token=hush", "127.0.0.6", secure=True)
    assert missing.status == 404
    publisher.send()
    publisher.close()
    for viewer in viewers:
        media.assert_tail_equal(viewer.finish().packets, media.packets(flv))
    for line in ("plays: rtmp 127.0.0.5", "plays: flv 127.0.0.6"):
        server.logs(line)
    until(lambda: "/live/none.flv" in haproxy.log and "publish/origin" in haproxy.log)
    for secret in ("hush", name.partition("=")[2]):
        assert secret not in haproxy.log + server.log
    assert "WARNING" not in server.log  # as health checks might cause


def test_a_drained_server_gets_no_new_viewers_and_keeps_its_hls_players(serve, front):
    edges, flv = [serve(*BEHIND_PROXY) for _ in range(2)], media.clip(seconds=30)
    for edge in edges:
        LivePublisher(edge, flv, edge.url(f"live/{with_key(edge)}"))
        edge.logs("live/show is on air")
    haproxy = front(Haproxy, edges[0], edges)
    player = HlsPlayer(haproxy, source="127.0.0.5")
    assert haproxy.get(player.url, "127.0.0.5").status == 200
    drained, other = edges if edges[0].actors("viewer") else edges[::-1]
    label = f"edge{edges.index(drained) + 1}"
    drained.run("drain", "--notice", 600)  # so that only HAProxy keeps viewers away
    until(lambda: haproxy.status_of(label) == "NOLB")
    for number in range(10, 16):
        Viewer(haproxy, source=f"127.0.0.{number}")
        HlsPlayer(haproxy, source=f"127.0.0.{number}")
    until(lambda: len(other.actors("viewer")) == 12)
    playlist = haproxy.get(player.url, "127.0.0.5").body.decode()
    files = [haproxy.get(path, "127.0.0.5") for path in player.files(playlist)]
    assert media.AvViewer(io.BytesIO(b"".join(file.body for file in files))).finish().pictures
    assert (len(drained.actors("viewer")), len(other.actors("viewer"))) == (1, 12)
    assert haproxy.status_of("origin", "publish") == "UP"
    drained.run("drain", "--undo")
    until(lambda: haproxy.status_of(label) == "UP")
    Viewer(haproxy)
    until(lambda: len(drained.actors("viewer")) == 2)
    drained.stop()
    assert haproxy.get(player.url, "127.0.0.5").status == 200  # before any check has noticed
    until(lambda: haproxy.status_of(label) == "DOWN")
