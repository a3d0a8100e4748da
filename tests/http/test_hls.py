import io
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from fanout.control.reports import Moment, StreamRow, ViewerRow
from fanout.control.requests import History, Kick, Streams, Viewers
from fanout.hls import playlist as playlists
from fanout.packaging.segments import Run, Segment, Window
from tests.support import media
from tests.support.clients import Publisher
from tests.support.downloads import HlsPlayer, tag_value
from tests.support.waiting import until

TOKENS = """
    from fanout import Reject
    def on_play(request):
        print("checked")
        if request.query.get("token") != 'a"b':
            raise Reject("no token")
"""


def watched(server, flv=None, path="/live/show.m3u8", **headers):
    """A publisher that has sent one segment, and a player that has asked for it."""
    publisher = media.AvPublisher(server.url(), flv or media.clip(seconds=12))
    publisher.send(until_ms=800)
    with ThreadPoolExecutor() as pool:
        player = pool.submit(HlsPlayer, server, path, **headers)
        until(lambda: any(row.bytes for row in server.actors("packager")))
        publisher.send(until_ms=1200)
        return publisher, player.result()


@pytest.mark.parametrize("flags", [[], ["--grace", 0]])
def test_the_first_viewer_gets_a_list_as_soon_as_one_key_frame_interval_is_whole(serve, flags):
    server = serve(*flags)
    publisher, player = watched(server)
    assert b'CODECS="avc1.64000b,mp4a.40.2"' in player.first.body
    init, segment = (server.get(path).body for path in player.files())
    assert len(media.AvViewer(io.BytesIO(init + segment)).finish().pictures) == media.GOP
    publisher.close()


def test_a_request_that_waits_for_a_key_frame_is_no_backlog_and_is_told_why_it_fails(serve):
    server = serve("--workers", 1)
    server.plant(0, "import fanout.http.connection as http; http.REQUEST_TIMEOUT = 0.5")
    server.plant(0, "import fanout.hls.serving as hls; hls.FIRST_SEGMENT_TIMEOUT = 2.5")
    Publisher(server).send_headers()
    with ThreadPoolExecutor() as pool:
        request, backlogs = pool.submit(server.get, "/live/show.m3u8"), set()
        until(lambda: backlogs.update(r.mailbox for r in server.actors("http")) or request.done())
    assert backlogs == {0}
    response = request.result()
    assert (response.status, response.body) == (503, b"the stream sends no key frame\n")


def test_every_worker_serves_the_same_and_a_cdn_can_keep_it(serve):
    server = serve()
    publisher, player = watched(server, Via="1.1 cdn")
    assert player.url == "/live/show.hls/media.m3u8"
    assert player.first.headers["Cache-Control"] == "public, max-age=1"
    first_segment = player.files()[1]
    publisher.send(until_ms=8500)
    playlist = player.wait_for(f"SEQUENCE:{int(first_segment[:-4].split('-')[1]) + 3}")
    assert playlist.count("#EXTINF:1.000") == 5
    server.settle()
    for path, cache in [
        (player.url, "public, max-age=1"),
        (player.files()[-1], "public, max-age=3600, immutable"),
        (first_segment, "public, max-age=3600, immutable"),  # no longer listed, but still there
    ]:
        responses = [server.get(path) for _ in range(40)]
        assert {(r.status, r.body, r.headers["Cache-Control"]) for r in responses} == {
            (200, responses[0].body, cache)
        }
    assert len(server.actors("hls")) == 2
    assert server.get(first_segment.replace("-", "0-")).status == 404
    publisher.close()


def test_one_connection_serves_many_requests_for_large_segments(serve):
    server = serve("--workers", 1)
    publisher, player = watched(server, media.clip(size=(1280, 720), seconds=2))
    connection, bodies = HTTPConnection("127.0.0.1", server.http_port, 20), set()
    for _ in range(30):
        connection.request("GET", player.files()[1])
        bodies.add(connection.getresponse().read())
    assert [len(body) > 200_000 for body in bodies] == [True]
    assert server.only("http")
    until(lambda: any(moment.throughput for moment in server.ask(History(), list[Moment])))
    connection.close()
    publisher.close()


def test_a_segment_that_has_yet_to_reach_this_worker_is_waited_for(serve):
    server = serve("--workers", 1)
    publisher, player = watched(server)
    run, number = player.files()[-1].removesuffix(".m4s").split("-")
    server.plant(0, "import fanout.hls.serving as hls; hls.LINK_TIMEOUT = 0")
    with ThreadPoolExecutor() as pool:
        request = pool.submit(server.get, f"{run}-{int(number) + 1}.m4s")
        until(lambda: request.done() or any(row.messages for row in server.actors("http")))
        publisher.send(until_ms=2500)
    assert request.result().status == 200
    publisher.close()


def test_a_segment_lasts_as_long_as_sound_that_outlasts_the_picture(serve):
    publisher, player = watched(serve("--workers", 1))
    publisher.drop("video", from_ms=1500)
    publisher.send(until_ms=5000)
    publisher.close()
    assert tag_value(player.wait_for("#EXTINF", 2), "TARGETDURATION") == 4


def test_the_playlist_of_a_kicked_stream_ends_without_grace(serve):
    server = serve("--workers", 1, "--grace", 300)
    publisher, player = watched(server)
    server.ask(Kick(server.only("stream").id), object)
    assert player.wait_for("#EXT-X-ENDLIST").count("#EXTINF") == 2
    del publisher


def test_a_republish_is_a_discontinuity_and_no_number_goes_back(serve):
    server, larger = serve("--grace", 3), media.clip(seconds=8, size=(320, 180))
    first, player = watched(server)
    before = player.playlist()
    first.close()
    second = media.AvPublisher(server.url(), larger)
    second.send(until_ms=1500)
    during = player.wait_for("#EXT-X-DISCONTINUITY\n")
    assert during.count("#EXT-X-MAP") == 2
    assert tag_value(during, "MEDIA-SEQUENCE") == tag_value(before, "MEDIA-SEQUENCE")
    second.send(until_ms=7500)
    second.close()
    after = player.wait_for("#EXT-X-ENDLIST")
    counted = "DISCONTINUITY-SEQUENCE"
    assert tag_value(after, counted) == tag_value(before, counted) + 1
    assert server.get("/live/show.m3u8").status == 404
    third = media.AvPublisher(server.url(), media.clip())
    third.send(until_ms=2500)
    again = HlsPlayer(server).playlist()
    assert "ENDLIST" not in again
    assert tag_value(again, "MEDIA-SEQUENCE") > tag_value(after, "MEDIA-SEQUENCE")
    third.close()


def test_numbers_do_not_go_back_when_the_key_frame_interval_grows():
    run, window, firsts = Run("a", 0, b"", "", False), Window(), []
    for number, seconds in enumerate([1] * 12 + [10] * 6):
        window.add(Segment(run, number, b"", seconds, 0, True, seconds))
        firsts.append(
            tag_value(playlists.media(window.get_listed(), False).decode(), "MEDIA-SEQUENCE")
        )
    assert firsts == sorted(firsts)
    assert firsts[-1] == 13


def test_numbers_do_not_go_back_when_the_segmenters_worker_dies(serve):
    server = serve(may_crash=True)
    first, player = watched(server)
    before = player.playlist()
    for worker in {server.only("stream").worker, server.only("packager").worker}:
        os.kill(server.worker_pid(worker), signal.SIGKILL)
    server.logs("ended with signal 9")
    until(lambda: server.get("/healthz").status == 200 and not server.actors("publisher"))
    second = media.AvPublisher(server.url(), media.clip())
    second.send(until_ms=800)
    with ThreadPoolExecutor() as pool:
        pool.submit(player.playlist)
        until(
            lambda: server.actors("packager") and server.ask(Streams(), list[StreamRow])[0].viewers
        )
        second.send(until_ms=3500)

    def runs(playlist):
        """The old one is still listed if another worker had its segments."""
        return set(re.findall(r"\w+-init", playlist))

    after = until(lambda: runs(playlist := player.playlist()) - runs(before) and playlist)
    for tag in ("MEDIA-SEQUENCE", "DISCONTINUITY-SEQUENCE"):
        assert tag_value(after, tag) >= tag_value(before, tag)
    second.close()
    del first


def test_viewers_are_counted_once_wherever_they_ask_and_leave_when_they_stop(serve):
    server = serve()
    for worker in (0, 1):
        server.plant(worker, "import fanout.hls.usher as usher; usher.LEASE = 0.5")
    publisher, first = watched(server)
    players = [first, HlsPlayer(server), HlsPlayer(server)]
    assert server.get("/live/show.m3u8", "HEAD").status == 200
    for player in players * 10:
        player.playlist()
    until(lambda: server.ask(Streams(), list[StreamRow])[0].viewers == server.top().viewers == 3)
    assert [row.protocol for row in server.ask(Viewers(), list[ViewerRow])] == ["hls"] * 3
    for worker in (0, 1):
        server.plant(worker, "import fanout.hls.shelf as shelf; shelf.UNUSED_LIFETIME = 0")
    until(lambda: first.playlist() and len(server.actors("viewer")) == 1)
    until(lambda: not server.actors("hls") and not server.actors("packager"))
    publisher.close()


def test_a_kicked_viewer_stays_out_for_as_long_as_it_asks(serve):
    server = serve("--workers", 1)
    publisher, player = watched(server)
    server.plant(0, "import fanout.hls.usher as usher; usher.LEASE = 0.5")
    server.plant(0, "import fanout.hls.shelf as shelf; shelf.Shelf.patience = 2")
    server.ask(Kick(server.only("viewer").id), object)
    statuses, kicked_at = set(), time.monotonic()
    until(lambda: statuses.add(server.get(player.url).status) or time.monotonic() > kicked_at + 5)
    assert statuses == {403}
    publisher.close()


def test_a_viewer_carries_on_while_its_usher_is_too_busy_to_answer(serve):
    server = serve("--workers", 1)
    server.plant(0, "import fanout.hls.serving as hls; hls.LEASE = 0")
    publisher, player = watched(server)
    connection = HTTPConnection("127.0.0.1", server.http_port, 20)
    for busy in ("pass", "usher.mailbox.idle = False"):  # which keeps it from being woken
        server.plant(0, f"import actors; usher = actors.registry.names['usher']; {busy}")
        connection.request("GET", player.url)
        assert connection.getresponse().read().startswith(b"#EXTM3U")
    server.plant(0, "import actors; actors.actor.scheduler.wake(actors.registry.names['usher'])")
    connection.close()
    publisher.close()


def test_on_play_protects_segments_and_playlists_and_decides_once(serve, write):
    server = serve("--handlers", write(TOKENS))
    publisher, player = watched(server, path='/live/show.m3u8?token=a"b', Via="1.1 cdn")
    for path in [player.url, *player.files()] * 5:
        response = server.get(path)
        assert (response.status, response.headers["Cache-Control"]) == (200, "private, no-store")
    server.logs("checked")
    assert server.log.count("checked") == 1
    for path in ["/live/show.m3u8", "/live/none.m3u8", player.url, *player.files()]:
        for wrong in (path.partition("?")[0], path.replace("token=a", "token=x")):
            response = server.get(wrong)
            assert (response.status, response.body) == (403, b"no token\n")
    publisher.close()


def test_a_new_on_play_closes_the_urls_that_all_behind_a_cache_share(serve, write):
    server = serve("--handlers", write(""), "--workers", 1)
    publisher, cache = watched(server, Via="1.1 cdn")
    direct, shared = HlsPlayer(server), [cache.url, *cache.files()]
    write(TOKENS)
    server.run("reload")
    assert {server.get(path).status for path in shared} == {403}
    assert server.get(direct.files()[-1]).status == 200
    publisher.close()


def test_a_small_audience_that_keeps_its_connections_needs_only_its_streams_worker(serve):
    server = serve()
    server.plant_everywhere("import fanout.connection.seating as s; s.PLACEMENT_TIMEOUT = 10")
    publisher, _ = watched(server)
    for _ in range(12):
        server.clients.append(connection := HTTPConnection("127.0.0.1", server.http_port, 20))
        connection.request("GET", "/live/show.m3u8")
        assert connection.getresponse().status == 200
    assert {row.worker for row in server.actors("http")} == {server.only("stream").worker}
    publisher.close()
