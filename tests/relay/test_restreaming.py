import os
import signal
from itertools import pairwise

from tests.support import media
from tests.support.clients import Publisher, Viewer, numbers
from tests.support.crowd import Crowd
from tests.support.downloads import LivePublisher
from tests.support.peers import free_port
from tests.support.waiting import until

HOSTS = ("localhost", "127.0.0.1")


def push(*urls, name="live/show"):
    return f'[streams."{name}"]\npush = {list(urls)}\n'


def test_pushing_to_nginx(configured, peer):
    nginx, flv = peer("nginx"), media.clip(seconds=10)
    server = configured(push(nginx.url()))
    assert server.relay("idle").peer == f"rtmp://127.0.0.1:{nginx.port}"
    viewer = media.AvViewer(nginx.url(), analyzeduration=media.PAST_A_KEY_FRAME)
    LivePublisher(server, flv)
    media.assert_runs_equal(viewer.stop_after(60).packets, media.packets(flv))


def test_rtmps_needs_a_trusted_certificate_for_that_host(configured, peer, monkeypatch):
    mediamtx, flv = peer("mediamtx"), media.clip(seconds=30, size=(640, 360))
    right, wrong = (f"rtmps://{host}:{mediamtx.tls_port}/live/show" for host in HOSTS)
    wary = configured(push(right), "--workers", 1)
    LivePublisher(wary, flv)
    wary.relay("failing", error="its certificate is not trusted: self-signed")
    wary.stop()
    monkeypatch.setenv("SSL_CERT_FILE", str(mediamtx.certificate))
    server = configured(push(right, wrong) + f'[streams."live/back"]\nsource = "{right}"')
    LivePublisher(server, flv)
    server.relay("failing", error="not valid for '127.0.0.1'")
    viewer = media.AvViewer(server.url("live/back")).stop_after(60)
    assert len(viewer.pictures) >= 60


def test_a_stalled_target_skips_and_one_that_returns_is_fed_again(serve, configured):
    target = serve("--workers", 1, "--hang-timeout", 60)
    server = configured(push(target.url()), "--max-lag", 0.5)
    publisher, near, far = Publisher(server).send_headers(), Viewer(server), Viewer(target)

    def send():
        publisher.send_pictures(1, size=200_000)
        assert numbers([near.frame()]) == [publisher.number - 1]

    send()
    far.frame()
    os.kill(target.worker_pid(0), signal.SIGSTOP)
    until(lambda: send() or server.relays()[0].state == "slow")
    os.kill(target.worker_pid(0), signal.SIGCONT)
    got = numbers(far.pictures_up_to(publisher.number - 1))
    skips = [after for before, after in pairwise(got) if after != before + 1]
    assert skips
    assert all(number % 10 == 0 for number in skips)
    target.run("kick", target.only("publisher").id)
    until(lambda: target.log.count("live/show is on air") == 2)
    send()
    far.pictures_up_to(publisher.number - 1)


def test_bad_targets_show_their_errors_but_no_keys_and_harm_nobody(
    serve, configured, bad_server, write
):
    echo = write("from fanout import Reject\ndef on_publish(r): raise Reject(f'no {r.name}')")
    picky = serve("--workers", 1, "--handlers", echo)
    ports = {
        free_port(): "Connection refused",
        bad_server(): "did not answer in 5 s",
        bad_server(b"\3" + bytes(3072) + b"\xff" * 5000): "never opened",
        picky.port: "NetStream.Publish.BadName no live/…",
    }
    urls = [f"rtmp://127.0.0.1:{port}/live/SECRET" for port in ports]
    server = configured(push(*urls, name="live/s0"), "--admin", "127.0.0.1:0")
    crowd = Crowd(server, 2)
    shown = [
        server.run("inspect", server.relay("failing", "live/s0", e).id) for e in ports.values()
    ]
    metrics = server.admin("/metrics")
    assert metrics.count('role="push",state="failing"} 1.0') == 4
    shown += [metrics, server.log, server.run("streams"), server.run("inspect", "live/s0")]
    assert "SECRET" not in "".join(shown)
    crowd.assert_nothing_was_lost()


def test_a_reload_adds_and_removes_targets_and_touches_no_other(serve, configured):
    target = serve("--workers", 1)
    one, two = target.url("live/one"), target.url("live/two")
    server = configured(push(one))
    publisher, first, second = Publisher(server), Viewer(target, "one"), Viewer(target, "two")
    publisher.send_pictures(3)
    first.pictures_up_to(2)
    server.config.write_text(push(one, two))
    server.run("reload")
    assert numbers(second.pictures_up_to(2)) == [0, 1, 2]
    server.config.write_text(push(two))
    server.run("reload")
    target.logs("live/one is off air")
    assert target.log.count("is on air") == 2
