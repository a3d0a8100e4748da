import os
import signal
import subprocess

from tests.http.test_hls import watched
from tests.support.clients import Publisher, Viewer, numbers, refusal
from tests.support.downloads import Download
from tests.support.programs import FANOUT, fanout
from tests.support.waiting import until

REASON = "the server is draining, and takes no new viewers"


def health(server):
    response = server.get("/healthz")
    return response.status, response.body.decode().strip()


def test_newcomers_are_refused_in_every_protocol_while_the_audience_carries_on(serve):
    server = serve()
    encoder, player = watched(server, Via="1.1 cache")
    publisher, viewer = Publisher(server, "plain").send_headers(), Viewer(server, "plain")
    publisher.send_pictures(1)
    download = Download(server, "/live/plain.flv")
    assert "refused now" in server.run("drain", "--notice", 0)
    assert health(server) == (503, REASON)
    assert refusal(server) == REASON
    for ending in ("flv", "ts", "mp4", "m3u8", "hls/media.m3u8?viewer=00"):
        response = server.get(f"/live/show.{ending}", Via="1.1 cache")
        assert (response.status, response.body.decode().strip()) == (503, REASON)
    publisher.close()
    returned = Publisher(server, "plain").send_headers()
    returned.number = 10
    returned.send_pictures(3)
    assert numbers(viewer.pictures_up_to(12))[-3:] == [10, 11, 12]
    download.flv_tracks()
    assert numbers(download.flv_pictures_up_to(12))[-3:] == [10, 11, 12]
    encoder.send(until_ms=3500)
    assert server.get(player.files(player.wait_for("#EXTINF", 3))[-1]).status == 200
    assert "! Draining" in server.run("top")
    server.run("drain", "--undo")
    assert (health(server), refusal(server)) == ((200, "ok"), None)
    assert "draining" not in [found.trouble for found in server.top().diagnoses]
    encoder.close()


def test_viewers_get_in_during_the_notice_and_a_new_worker_drains_too(serve):
    server = serve("--workers", 1, may_crash=True)
    assert "refused in 600 s" in server.run("drain", "--notice", 600)
    assert (health(server), refusal(server)) == ((503, REASON), None)
    server.run("drain", "--notice", 0)
    assert "refused now" in server.run("drain")
    os.kill(server.worker_pid(0), signal.SIGKILL)
    server.logs("ended with signal 9")
    assert (health(server), refusal(server)) == ((503, REASON), REASON)


def test_waiting_ends_with_the_last_viewer_the_timeout_or_an_undo(serve):
    server = serve("--workers", 1)
    viewer, drain = Viewer(server), ["drain", "--control", server.control, "--notice", "0"]

    def start_waiting():
        return subprocess.Popen([FANOUT, *drain, "--wait"], stderr=subprocess.PIPE, text=True)

    undone = start_waiting()
    until(lambda: health(server)[0] == 503)
    server.run("drain", "--undo")
    assert undone.communicate(timeout=20)[1] == "fanout: the drain has been undone\n"
    waiting, late = start_waiting(), fanout(*drain, "--timeout", 2.5)
    assert late.stderr == "fanout: still draining after 2.5 s, with 1 viewer\n"
    assert (undone.returncode, late.returncode, waiting.poll()) == (1, 1, None)
    viewer.close()
    assert (waiting.communicate(timeout=20)[1], waiting.returncode) == ("", 0)
    assert "--undo goes with none of" in fanout(*drain, "--undo").stderr
