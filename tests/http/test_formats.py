"""Real media through each format, to real decoders."""

import io
import subprocess
from itertools import pairwise

import pytest

from tests.support import media
from tests.support.downloads import Download
from tests.support.programs import need
from tests.support.waiting import until

FLAGS = ("--small-audience", 0, "--grace", 1)
ALL = ("flv", "ts", "mp4", "m3u8")


def decode_with_ffmpeg(url):
    command = [need("ffmpeg"), "-v", "error", "-xerror", "-analyzeduration", "500000", "-i", url]
    pipe = subprocess.PIPE
    return subprocess.Popen([*command, "-f", "framecrc", "-"], stdout=pipe, stderr=pipe, text=True)


def watch(server, formats, with_ffmpeg):
    urls = [server.http(f"live/show.{format}") for format in formats]
    viewers = [media.AvViewer(url) for url in urls]
    programs = [decode_with_ffmpeg(url) for url in urls if with_ffmpeg]
    until(lambda: server.top().viewers == len(viewers) + len(programs))
    return viewers, programs


def frames_decoded(program):
    output, errors = program.communicate(timeout=60)
    assert (program.returncode, errors) == (0, ""), program.args
    return [line for line in output.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize(
    ("video", "audio", "formats", "with_ffmpeg"),
    [
        ("libx264", "aac", ALL, True),
        ("libx264", None, ALL, True),
        (None, "aac", ALL, True),
        ("libx265", "aac", ALL, False),  # Debian's FFmpeg is too old for these in FLV
        ("libx264", "libopus", ALL, False),
        ("libx264", "libmp3lame", ALL, False),
        ("libx264", "ac3", ALL, False),
        ("libsvtav1", "flac", ("flv", "mp4", "m3u8"), False),
    ],
)
def test_each_format_decodes_cleanly_and_in_sync(serve, video, audio, formats, with_ffmpeg):
    server, flv = serve(*FLAGS), media.clip(video, audio, 6)
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=1900)
    server.only("publisher")
    viewers, programs = watch(server, formats, with_ffmpeg)
    publisher.send(until_ms=4000)
    until(lambda: all(viewer.packets for viewer in viewers))
    publisher.send()
    publisher.close()
    for viewer in viewers:
        media.assert_plays_the_end_of(viewer.finish(), flv)
    for program in programs:
        assert len(frames_decoded(program)) >= 75


def test_each_format_plays_through_a_reconnect_at_another_resolution(configured):
    server = configured("grace = 300", "--small-audience", 0)
    before, after = media.clip(), media.clip(size=(320, 180))
    first = media.AvPublisher(server.url(), before)
    first.send(until_ms=900)
    server.only("publisher")
    viewers, programs = watch(server, ALL, True)
    first.send(until_ms=3000)
    until(lambda: all(viewer.packets for viewer in viewers))
    first.send()
    first.close()
    until(lambda: all(len(viewer.pictures) > 80 for viewer in viewers))
    second = media.AvPublisher(server.url(), after)
    second.send()
    server.config.write_text("grace = 1")
    server.run("reload")
    second.close()
    sent = [media.AvViewer(io.BytesIO(flv)).finish().pictures for flv in (before, after)]
    for viewer in viewers:
        pictures = viewer.finish().pictures
        assert [sum for sum, _ in pictures] == [sum for sum, _ in sent[0] + sent[1]]
        assert all(0 < later[1] - picture[1] < 0.3 for picture, later in pairwise(pictures))
    for program in programs:
        assert len(frames_decoded(program)) >= 400


def test_audio_time_follows_the_count_of_samples_and_a_real_gap(serve):
    server, flv = serve(*FLAGS), media.clip(None, "aac", sample_rate=44100)
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=900)
    download = Download(server, "/live/show.mp4")
    assert download.response.peek(1)
    publisher.send(until_ms=2000)
    publisher.send(shift_ms=500)
    publisher.close()
    steps = [b.dts - a.dts for a, b in pairwise(download.play().packets["audio"])]
    assert steps.count(1024) == len(steps) - 1
    assert max(steps) == pytest.approx(1024 + 22050, abs=100)


def test_a_codec_that_a_format_cannot_carry_is_refused_by_name(serve):
    server = serve()
    av1 = media.AvPublisher(server.url("live/av1"), media.clip("libsvtav1", "libopus"))
    camera = media.AvPublisher(
        server.url("live/camera"), media.clip("libx264", "pcm_alaw", sample_rate=8000)
    )
    av1.send(until_ms=1500)
    camera.send(until_ms=1500)
    for path, text in {
        "/live/av1.ts": "MPEG-TS cannot carry this stream's av1 video",
        "/live/camera.mp4": "MP4 cannot carry this stream's g711 audio",
        "/live/camera.m3u8": "MP4 cannot carry this stream's g711 audio",
    }.items():
        response = server.get(path)
        assert (response.status, response.body.decode()) == (406, f"{text}\n")
    assert Download(server, "/live/camera.flv").flv_tracks() == {"audio", "video"}
    content_type = server.get("/live/av1.mp4", "HEAD").headers["Content-Type"]
    assert content_type == 'video/mp4; codecs="av01.0.00M.08,opus"'
    av1.close()
    camera.close()


def test_muxing_is_done_once_for_each_format_and_only_while_it_is_wanted(serve):
    server = serve("--small-audience", 0)
    publisher = media.AvPublisher(server.url(), media.clip())
    publisher.send(until_ms=1500)
    assert not server.actors("packager")
    downloads = [Download(server, f"/live/show.{format}") for format in ("ts", "mp4") * 8]
    names = ["live/show as mp4", "live/show as ts"]
    until(lambda: sorted(row.name for row in server.actors("packager")) == names)
    for download in downloads:
        download.close()
    until(lambda: not server.actors("packager"))
    publisher.close()


def test_nothing_of_a_stream_waits_for_the_garbage_collector(serve, write):
    server = serve("--workers", 1, "--grace", 0, "--handlers", write("def on_play(r): r.viewers"))
    server.plant(0, "import gc; gc.disable()")
    publisher = media.AvPublisher(server.url(), media.clip())
    publisher.send(until_ms=1500)
    downloads = [Download(server, f"/live/show.{format}") for format in ("flv", "ts", "mp4")]
    assert all(download.response.peek(1) for download in downloads)
    publisher.close()
    for download in downloads:
        download.play()
        download.close()
    until(lambda: not server.actors("packager") and not server.actors("stream"))
    ended = "[a.kind for a in gc.get_objects() if isinstance(a, Actor) and a.is_exiting]"
    script = f"import gc; from actors import Actor\nset({ended}) - {{'examiner'}}\n"
    until(lambda: server.run("shell", input=script) == "set()\n")
