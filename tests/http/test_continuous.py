"""What viewers of a continuous format get, with FLV as the example where any would do."""

import os
import signal
import socket
import subprocess
import time
from itertools import pairwise

import pytest

from tests.support import media, wire
from tests.support.clients import Publisher, join_across, numbers
from tests.support.downloads import Download
from tests.support.programs import need
from tests.support.waiting import until
from tests.support.wire import AUDIO, DATA, VIDEO


def on_air(server, pictures=35, **options):
    publisher = Publisher(server).send_headers()
    publisher.send_pictures(pictures, **options)
    publisher.sync()
    return publisher


def test_a_joiner_gets_the_headers_and_the_frames_since_the_last_key_frame(serve):
    server = serve("--small-audience", 0)
    publisher = on_air(server, sound=True)
    downloads = [Download(server, "/live/show.flv") for _ in range(20)]
    publisher.send_pictures(10, sound=True)
    for download in downloads:
        assert download.response.headers["Content-Type"] == "video/x-flv"
        assert download.flv_tracks() == {"audio", "video"}
        tags = download.flv_tags()
        assert [next(tags).body, next(tags).body] == [wire.AVC_HEADER, wire.AAC_HEADER]
        assert numbers(download.flv_pictures_up_to(44)) == list(range(30, 45))
    assert {row.worker for row in server.actors("viewer")} == {0, 1}


def test_only_real_tracks_are_announced(serve):
    server = serve()
    publisher = Publisher(server)
    promise = wire.amf("onMetaData", {"hasAudio": True, "audiocodecid": 10, "width": 160})
    publisher.send(publisher.frame(DATA, 0, promise))
    publisher.send_headers().send_pictures(5)
    download = Download(server, "/live/show.flv")
    assert download.flv_tracks() == {"video"}
    metadata, header, picture = (tag for tag, _ in zip(download.flv_tags(), "123", strict=False))
    assert wire.unamf(metadata.body)[1] == {"audiocodecid": 10, "width": 160}
    assert (header.body, picture.type) == (wire.AVC_HEADER, VIDEO)


def test_a_transport_stream_announces_no_sound_that_never_comes(serve):
    server, flv = serve("--grace", 0), media.clip()
    publisher = media.AvPublisher(server.url(), flv)
    publisher.drop("audio")
    publisher.send(until_ms=1900)
    downloads = [Download(server, f"/live/show.{format}") for format in ("ts", "mp4")]
    assert all(download.response.peek(1) for download in downloads)
    publisher.send()
    publisher.close()
    assert [download.play().tracks for download in downloads] == [["video"], ["video"]]


@pytest.mark.parametrize("audio", ["ac3", "eac3", "aac"])
@pytest.mark.parametrize("lost", ["audio", "video"])
def test_mp4_fragments_may_lack_a_track(serve, audio, lost):
    server, flv = serve("--grace", 0, "--workers", 1), media.clip("libx264", audio, 3)
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=1900)
    download = Download(server, "/live/show.mp4")
    assert download.response.peek(1)
    publisher.drop(lost)
    publisher.send()
    publisher.close()
    played = download.play()
    ends = {"audio": played.sound_times[-1], "video": played.pictures[-1][1]}
    assert max(ends.values()) - ends[lost] > 0.8


def test_sound_that_begins_late_is_announced_at_a_key_frame(serve):
    server = serve()
    publisher = on_air(server)
    early = Download(server, "/live/show.flv")
    assert early.flv_tracks() == {"video"}
    publisher.send_pictures(10, sound=True)
    assert next(tag for tag in early.flv_tags() if tag.type == AUDIO).body == wire.AAC_HEADER
    assert Download(server, "/live/show.flv").flv_tracks() == {"audio", "video"}


def test_time_stays_positive_on_an_old_stream_and_under_an_old_audience(serve):
    server = serve("--workers", 1)
    publisher = on_air(server, 1, sound=True)
    server.plant(
        0,
        """
        from actors import registry
        from fanout.packaging.packers import FlvPacker
        FlvPacker.last_time = 3000
        batcher = next(a for a in registry.actors.values() if a.kind == "stream").batcher
        for clock in batcher.timeline.clocks.values():
            clock.offset, clock.last = clock.offset + 2**31, clock.last + 2**31
        """,
    )
    publisher.send_pictures(10, sound=True)
    publisher.sync()
    first = Download(server, "/live/show.flv")
    first.flv_tracks()
    assert first.flv_pictures_up_to(10)[0].time == 1000
    publisher.send_pictures(55, sound=True)
    first.flv_pictures_up_to(60)
    publisher.send_pictures(20, sound=True)
    assert max((tag.time for tag in first.flv_tags()), default=0) < 4000
    second = Download(server, "/live/show.flv")
    second.flv_tracks()
    assert 0 < second.flv_pictures_up_to(80)[0].time < 3000


def test_a_slow_viewer_skips_to_a_key_frame_and_holds_up_nobody(serve):
    server = serve("--max-lag", 0.5)
    publisher = on_air(server, 1, sound=True)
    slow, healthy = (Download(server, "/live/show.flv", size) for size in (4096, None))
    assert slow.flv_tracks() == healthy.flv_tracks()
    healthy.flv_pictures_up_to(0)
    began = time.monotonic()
    while time.monotonic() < began + 2 or publisher.number < 100:  # well past the allowed lag
        publisher.send_pictures(1, size=20_000, sound=True)
        assert numbers(healthy.flv_pictures_up_to(0)) == [publisher.number - 1]
        time.sleep(0.01)
    got = numbers(slow.flv_pictures_up_to(publisher.number - 1))
    skips = [after for before, after in pairwise(got) if after != before + 1]
    assert skips
    assert all(number % 10 == 0 for number in skips)


def test_a_viewer_moves_between_workers(serve):
    server = serve()
    publisher = on_air(server, 1, sound=True)
    download = Download(server, "/live/show.flv")
    download.flv_tracks()
    for _ in range(4):
        publisher.send_pictures(3, sound=True)
        server.move_across(server.only("viewer"))
    assert numbers(download.flv_pictures_up_to(12)) == list(range(13))


@pytest.mark.parametrize("is_late", [False, True], ids=["in time", "after a newcomer"])
def test_viewers_carry_on_when_the_worker_of_the_publisher_and_the_packager_dies(serve, is_late):
    server = serve("--small-audience", 1, may_crash=True)
    first = on_air(server, sound=True)
    Download(server, "/live/show.flv")
    download = join_across(server, lambda: Download(server, "/live/show.flv"), Download.close)
    first.send_pictures(100, sound=True)
    download.flv_tracks()
    pictures = download.flv_pictures_up_to(134)
    victim, find = server.only("packager").worker, "import fanout.delivery.writer as w; w.LOCATOR ="
    if is_late:  # their Writer cannot look for the next packager
        server.plant(1 - victim, f"{find} __import__('actors').named('nobody')")
    os.kill(server.worker_pid(victim), signal.SIGKILL)
    server.logs("ended with signal 9")
    second = Publisher(server).send_headers()
    second.number = 200
    second.send_pictures(5, sound=True)
    if is_late:
        assert server.get("/live/show.flv", "HEAD").status == 200
        server.plant(1 - victim, f"{find} __import__('actors').named('locator')")
    pictures += download.flv_pictures_up_to(204)
    assert numbers(pictures)[-6:] == [134, 200, 201, 202, 203, 204]
    assert all(0 < later.time - picture.time < 100 for picture, later in pairwise(pictures))


def test_an_old_proxy_gets_the_same_bytes_without_chunks(serve):
    server = serve("--grace", 0)
    publisher = on_air(server, sound=True)
    modern = Download(server, "/live/show.flv")
    with socket.create_connection(("127.0.0.1", server.http_port), 20) as old:
        old.sendall(b"GET /live/show.flv HTTP/1.0\r\nHost: localhost\r\n\r\n")
        until(lambda: server.top().viewers == 2)
        publisher.send_pictures(20, sound=True)
        publisher.close()
        head, _, body = old.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"chunked" not in head
    assert body == modern.response.read()


@pytest.mark.parametrize("format", ["flv", "m3u8"])
def test_handlers_see_the_viewer_and_a_kick_ends_it(serve, write, format):
    handlers = write("""
        def on_play(request):
            request.name = "live/show"
            print("play", request.protocol, request.query, request.viewers)
        def on_viewer_stop(viewer):
            print("stop", viewer.protocol, viewer.name, viewer.query)
    """)
    server, protocol = serve("--handlers", handlers), format.replace("m3u8", "hls")
    publisher = media.AvPublisher(server.url(), media.clip())
    publisher.send(until_ms=1500)
    # A process of its own, since av aborts when the reload of a playlist is refused.
    url = server.http(f"alias.{format}?user=b%C3%A9a")
    options = ["-v", "quiet", "-nostdin", "-analyzeduration", "500000", "-i", url, "-c", "copy"]
    command = [need("ffmpeg"), *options, "-flush_packets", "1", "-f", "framecrc", "-"]
    viewer = subprocess.Popen(command, stdout=subprocess.PIPE)
    row = server.only("viewer")
    until(lambda: server.top().viewers)
    publisher.send(until_ms=3500)
    assert any(line.startswith(b"0,") for line in viewer.stdout)
    assert server.get(f"/alias.{format}", "HEAD").status == 200
    server.logs(f"play {protocol} {{'user': 'béa'}} 0")
    server.logs(f"play {protocol} {{}} 1")
    server.run("kick", row.id)
    server.logs(f"stop {protocol} live/show {{'user': 'béa'}}")
    viewer.communicate(timeout=30)
    publisher.close()


def test_a_publisher_faster_than_real_time_waits_for_a_slow_packager(serve):
    server = serve("--workers", 1)
    server.plant(
        0,
        """
        import gevent, fanout.stream.stream, fanout.packaging.continuous as continuous
        fanout.stream.stream.PACE_EVERY = 16
        def slowly(self, piece, pack=continuous.Continuous.pack):
            if len(self.mailbox.letters) > 40:
                print("piled up")
            gevent.sleep(0.001)
            pack(self, piece)
        continuous.Continuous.pack = slowly
        """,
    )
    publisher = Publisher(server).send_headers()
    publisher.send_pictures(1, sound=True)
    download = Download(server, "/live/show.flv")
    first = download.flv_tracks() and download.flv_pictures_up_to(0)
    publisher.send_pictures(300, key_every=1, sound=True)
    assert len(first + download.flv_pictures_up_to(300)) == 301
    assert "piled up" not in server.log


def test_a_new_publishers_pictures_are_shown_after_all_of_the_old_ones(serve):
    server = serve()
    first = on_air(server, 30, sound=True)
    download = Download(server, "/live/show.flv")
    download.flv_tracks()
    early = wire.video(30).replace(b"\1\0\0\0", b"\1\0\0\xa0", 1)  # B-frames were to follow
    first.send(first.frame(VIDEO, first.time, early))
    shown_at = download.flv_pictures_up_to(30)[-1].time + 0xA0
    first.close()
    until(lambda: not server.actors("publisher"))
    on_air(server, 1, sound=True)
    assert download.flv_pictures_up_to(0)[0].time == shown_at + 40


def test_packagers_start_beside_their_stream(serve):
    server = serve("--small-audience", 0)
    for number in range(8):
        publisher = Publisher(server, f"show{number}").send_headers()
        publisher.send_pictures(35, sound=True)
        publisher.sync()
        Download(server, f"/live/show{number}.flv")
    homes = {row.name: row.worker for row in server.actors("stream")}
    assert {row.name.split()[0]: row.worker for row in server.actors("packager")} == homes
