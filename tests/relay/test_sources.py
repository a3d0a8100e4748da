import io
import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import av
import pytest

from fanout.relay import source as reader
from fanout.relay.interleave import LOOK_AHEAD, in_step
from tests.support import media
from tests.support.clients import Viewer
from tests.support.crowd import Crowd
from tests.support.downloads import Download, LivePublisher
from tests.support.peers import free_port, self_signed
from tests.support.programs import need
from tests.support.waiting import until


def source(url, more=""):
    return f'[streams."live/show"]\nsource = "{url}"\n{more}\n'


def convert(flv, path):
    with av.open(io.BytesIO(flv)) as clip, av.open(path, "w") as output:
        streams = {one: output.add_stream_from_template(one, opaque=True) for one in clip.streams}
        for packet in clip.demux():
            if packet.size:
                packet.stream = streams[packet.stream]
                output.mux(packet)
    return path


def checksums(flv):
    return [checksum for checksum, _ in media.AvViewer(io.BytesIO(flv)).finish().pictures]


def assert_plays_on(viewer, flv):
    """The clip's pictures in order, round and round, on a steady clock."""
    clip, seen = checksums(flv), [checksum for checksum, _ in viewer.pictures]
    first = clip.index(seen[0])
    assert seen == (clip * 10)[first : first + len(seen)]
    assert all(0 < later[1] - one[1] < 0.2 for one, later in pairwise(viewer.pictures))
    assert viewer.decoded["audio"]


def readers(server):
    pids = [
        pid
        for worker in server.children()
        for pid in Path(f"/proc/{worker}/task/{worker}/children").read_text().split()
    ]
    return len(pids)


@pytest.mark.parametrize("name", ["my clip.mp4", "clip.ts"])
def test_a_file_is_looped(configured, tmp_path, name):
    flv = media.clip(seconds=1)
    convert(flv, tmp_path / name)
    server = configured(source(name))
    server.relay("up")
    assert_plays_on(media.AvViewer(server.url()).stop_after(80), flv)


def ffmpeg(path, inputs, options):
    sources = [word for graph in inputs for word in ("-f", "lavfi", "-i", graph)]
    video = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    subprocess.run(
        [need("ffmpeg"), "-v", "error", *sources, *video, *options.split(), path], check=True
    )
    return path


def sent_packets(path, passes, monkeypatch):
    """As the source's process sends them, but without its waits."""
    sent = [io.BytesIO() for _ in range(passes)]
    files = iter(sent)
    monkeypatch.setattr(reader, "TagsOnly", lambda _: next(files))
    monkeypatch.setattr(reader.Pace, "wait_for", lambda *_: None)
    monkeypatch.setitem(reader.OUTPUT_OPTIONS, "flvflags", "no_metadata+no_duration_filesize")
    with pytest.raises(StopIteration):
        reader.play(str(path), None)
    for file in sent:
        with av.open(io.BytesIO(file.getvalue())) as flv:
            yield from (packet for packet in flv.demux() if packet.size)


def looped(path, passes, monkeypatch):
    """Each track's times in ms."""
    times = {"video": [], "audio": []}
    for packet in sent_packets(path, passes, monkeypatch):
        times[packet.stream.type].append(packet.pts)
    return sorted(times["video"]), times["audio"]


def steps(times):
    return {later - one for one, later in pairwise(times)}


@pytest.mark.parametrize(
    ("name", "codec", "sound_steps"),
    [
        ("a.mp4", "aac", {23, 24}),
        ("a.mkv", "ac3", {21, 22}),
        ("a.ts", "libmp3lame", {26, 27}),
        ("a.mp4", "libmp3lame -ar 32000", {21, 22}),
    ],
)
def test_a_loop_has_no_seam(tmp_path, monkeypatch, name, codec, sound_steps):
    inputs = ["testsrc=64x64:r=30000/1001:d=1.001", "sine=d=1.001"]
    pictures, sounds = looped(ffmpeg(tmp_path / name, inputs, f"-c:a {codec}"), 8, monkeypatch)
    assert len(pictures) == 8 * 30
    assert steps(pictures) <= {32, 33, 34}
    assert steps(sounds) == sound_steps
    assert sounds[-1] == pytest.approx(pictures[-1], abs=100)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.m3u8", "-hls_segment_type fmp4 -hls_time 4"),
        ("a.mp4", "-movflags frag_keyframe"),
        ("a.ts", "-c:a aac -b:a 16k"),
    ],
)
def test_tracks_that_are_stored_apart_are_sent_in_step(tmp_path, monkeypatch, name, options):
    path = ffmpeg(tmp_path / name, ["testsrc=64x64:d=8", "sine=d=8"], f"-g 100 {options}")
    times = [packet.dts for packet in sent_packets(path, 1, monkeypatch)]
    assert len(times) == 200 + 346
    assert min(steps(times)) >= 0


@pytest.mark.parametrize(("pictures", "sound"), [(1, 60), (60, 1)])
def test_a_track_that_ends_is_not_waited_for_to_the_end(tmp_path, pictures, sound):
    path = ffmpeg(tmp_path / "a.flv", [f"testsrc=64x64:d={pictures}", f"sine=d={sound}"], "")
    with av.open(path) as file:
        read = []
        packets = (read.append(packet) or packet for packet in file.demux())
        held = [len(read) - sent for sent, _ in enumerate(in_step(packets, file.streams))]
    assert len(held) == len(read) > 1500
    assert max(held) < 45 * LOOK_AHEAD
    assert max(held[1000:1200]) == 1  # or they would wait whenever a live source does


def test_a_slide_show_keeps_time_with_its_sound(tmp_path, monkeypatch):
    path = ffmpeg(tmp_path / "a.mp4", ["testsrc=64x64:r=1/6:d=12", "sine=d=12"], "")
    pictures, sounds = looped(path, 3, monkeypatch)
    assert max(steps(pictures)) < 6200
    assert steps(sounds) == {23, 24}


def test_sound_whose_last_frame_has_no_time_is_looped(tmp_path, monkeypatch):
    path = ffmpeg(tmp_path / "a.wma", ["sine=r=48000:d=1"], "-ac 2")
    assert looped(path, 3, monkeypatch)[1][-1] > 2800


@pytest.mark.parametrize(
    ("name", "option"),
    [("a.mkv", "-metadata title"), ("a.mkv", "-metadata:s title"), ("a.flv", "-metadata artist")],
)
def test_a_title_in_another_encoding_is_no_obstacle(tmp_path, monkeypatch, name, option):
    path = ffmpeg(tmp_path / name, ["testsrc=64x64:d=1"], f"{option}=Caf\udce9")
    assert b"Caf\xe9" in path.read_bytes()
    assert len(looped(path, 1, monkeypatch)[0]) == 25


def test_mpeg_ts_may_start_anew_with_other_sound(tmp_path, monkeypatch):
    inputs = ["testsrc=64x64:d=1", "sine=r=48000:d=1"]
    parts = [ffmpeg(tmp_path / f"{n}.ts", inputs, f"-c:a ac3 -ac {n}").read_bytes() for n in (2, 6)]
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    pictures, sounds = looped(tmp_path / "both.ts", 1, monkeypatch)
    assert (len(pictures), min(steps(pictures))) == (50, 40)
    assert sounds[-1] == pytest.approx(pictures[-1], abs=150)


def test_a_cameras_g711_becomes_aac(configured, tmp_path):
    flv = media.clip(audio="pcm_alaw", sample_rate=8000, seconds=2)
    (tmp_path / "camera.flv").write_bytes(flv)
    server = configured(source("camera.flv"))
    viewer = media.AvViewer(server.http("live/show.mp4")).stop_after(90)
    assert_plays_on(viewer, flv)
    assert server.streams()["live/show"].audio == "aac"
    assert viewer.sound_times[-1] == pytest.approx(viewer.pictures[-1][1], abs=0.4)


@pytest.mark.parametrize("format", ["ts", "m3u8"])
def test_a_source_over_http_is_pulled_only_while_watched(serve, configured, format):
    other, flv = serve("--workers", 1), media.clip(seconds=30)
    LivePublisher(other, flv)
    server = configured(source(other.http(f"live/show.{format}"), "on_demand = true"))
    until(lambda: "live/show" in server.streams())
    assert (server.relays(), readers(server)) == ([], 0)
    assert_plays_on(media.AvViewer(server.http("live/show.flv")).stop_after(50), flv)
    until(lambda: not server.relays() and not readers(server))


def test_mpeg_ts_over_udp(configured, tmp_path):
    flv, url = media.clip(seconds=30), f"udp://127.0.0.1:{free_port()}"
    (tmp_path / "clip.flv").write_bytes(flv)
    server = configured(source(url))
    command = [need("ffmpeg"), "-v", "error", "-re", "-i", tmp_path / "clip.flv", "-c", "copy"]
    with subprocess.Popen([*command, "-f", "mpegts", f"{url}?pkt_size=1316"]) as sender:
        try:
            assert_plays_on(media.AvViewer(server.url()).stop_after(50), flv)
        finally:
            sender.kill()


def test_pulling_from_nginx(configured, peer):
    nginx, flv = peer("nginx"), media.clip(seconds=10)
    server = configured(source(nginx.url()))
    until(lambda: server.relays())
    viewer = media.AvViewer(server.url(), analyzeduration=media.PAST_A_KEY_FRAME)
    LivePublisher(server, flv, url=nginx.url())
    media.assert_runs_equal(viewer.stop_after(60).packets, media.packets(flv))


def slices(packet):
    """RTSP sends parameter sets in its own way, so only the coded pictures can be equal."""
    data, units = packet.data, []
    while data:
        end = 4 + int.from_bytes(data[:4])
        units += [data[4:end]] if data[4] & 31 in (1, 5) else []
        data = data[end:]
    return packet._replace(data=b"".join(units))


def test_pulling_rtsp_from_mediamtx(configured, peer):
    mediamtx, flv = peer("mediamtx"), media.clip(seconds=30)
    server = configured(source(f"rtsp://127.0.0.1:{mediamtx.rtsp_port}/live/show"))
    LivePublisher(server, flv, url=mediamtx.url())
    viewer, sent = media.AvViewer(server.url()).stop_after(100), media.packets(flv)
    for packets in (viewer.packets, sent):
        packets["video"] = [slices(packet) for packet in packets["video"]]
    media.assert_runs_equal(viewer.packets, sent)
    assert_plays_on(viewer, flv)


def test_bad_sources_show_their_errors_and_harm_nobody(configured, bad_server, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    mute, rubbish = bad_server(), bad_server(bytes(range(256)) * 100)
    sources = {
        "gone.mp4": "No such file",
        "text.mp4": "Invalid data",
        f"rtmp://127.0.0.1:{free_port()}/live/SECRET": "Connection refused",
        f"rtmp://127.0.0.1:{mute}/live/SECRET": "did not answer in 5 s",
        f"rtmp://127.0.0.1:{rubbish}/live/a?key=SECRET": "the answer is not RTMP",
        f"rtsp://admin:SECRET@127.0.0.1:{mute}/main": "sent nothing for 8 s",
        f"http://127.0.0.1:{rubbish}/SECRET.ts": "",
    }
    tables = [f'[streams."bad/{n}"]\nsource = "{url}"\n' for n, url in enumerate(sources)]
    server = configured("".join(tables))
    crowd = Crowd(server, 2)
    for number, error in enumerate(sources.values()):
        relay = server.relay("failing", f"bad/{number}", error)
        assert "SECRET" not in server.run("inspect", relay.id)
    shown = server.run("streams")
    assert "did not answer in 5 s" in shown
    assert "SECRET" not in shown + server.log + server.run("top", "--limit", 0)
    assert server.get("/bad/0.flv").status == 404
    crowd.assert_nothing_was_lost()


def test_a_reload_adds_and_removes_sources_and_touches_no_other(configured, tmp_path):
    (tmp_path / "clip.flv").write_bytes(flv := media.clip(seconds=1))
    server = configured(source("clip.flv"))
    first, viewer = server.relay("up"), media.AvViewer(server.url())
    second = source("clip.flv").replace("show", "second")
    server.config.write_text(source("clip.flv") + second)
    assert "changed: streams" in server.run("reload")
    server.relay("up", "live/second")
    assert Download(server, "/live/second.flv").flv_tracks() == {"audio", "video"}
    server.config.write_text(source("clip.flv"))
    server.run("reload")
    until(lambda: not server.relays("live/second") and readers(server) == 1)
    assert server.relays() == [first]
    assert_plays_on(viewer.stop_after(50), flv)


def test_a_source_returns_after_its_actor_or_its_worker_has_died(configured, tmp_path):
    (tmp_path / "clip.flv").write_bytes(media.clip(seconds=1))
    server = configured(source("clip.flv"), may_crash=True)
    first, worker = server.relay("up"), server.streams()["live/show"].worker
    server.plant(worker, f"actors[{first.id.partition('.')[2]}].kill()")
    until(lambda: server.relay("up").id != first.id and readers(server) == 1)
    server.plant(worker, "import gevent, os; gevent.spawn_later(0.1, os._exit, 1)")
    server.logs("ended with status 1")
    assert Viewer(server).frame()


def test_every_certificate_of_an_hls_source_is_checked(configured, tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    web = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    web.socket = tls.wrap_socket(web.socket, server_side=True)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    convert(flv := media.clip(), tmp_path / "clip.ts")
    config = ""
    for name, place in {"show": "", "forged": f"https://127.0.0.1:{web.server_port}/"}.items():
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{place}clip.ts\n#EXT-X-ENDLIST\n"
        (tmp_path / f"{name}.m3u8").write_text(playlist)
        config += f'[streams."live/{name}"]\n'
        config += f'source = "https://localhost:{web.server_port}/{name}.m3u8"\n'
    server = configured(config)
    assert_plays_on(media.AvViewer(server.url()).stop_after(25), flv)
    server.relay("failing", "live/forged", "certificate is not valid for '127.0.0.1'")
    web.shutdown()
    web.server_close()
