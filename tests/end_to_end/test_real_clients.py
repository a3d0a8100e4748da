"""Real encoders and players, with the media crossing from one worker to the other."""

import subprocess
from itertools import pairwise

import av
import pytest

from tests.support import media
from tests.support.clients import Viewer, join_across
from tests.support.programs import need

FLAGS = ("--small-audience", 0, "--grace", 1)
PLAYERS = {
    "ffmpeg": "ffmpeg -v error -y -i {url} -c copy -copyts -f flv {file}",
    "gstreamer": "gst-launch-1.0 -q rtmp2src location={url} ! filesink location={file}",
    "rtmpdump": "rtmpdump -q --live -r {url} -o {file}",
}
ENCODERS = {
    "ffmpeg": "ffmpeg -v error -f flv -probesize 32k -i - -c copy -f flv {url}",
    "gstreamer": (
        "gst-launch-1.0 -q fdsrc ! flvdemux name=in flvmux name=out streamable=true "
        "! rtmp2sink sync=false location={url} "
        "in.video ! queue ! out.video in.audio ! queue ! out.audio"
    ),
}


def launch(template, **values):
    program, *arguments = template.format(**values).split()
    return subprocess.Popen([need(program), *arguments], stdin=subprocess.PIPE)


def kill(process):
    process.kill()
    process.communicate()


@pytest.mark.parametrize("encoder", ENCODERS)
def test_late_joiners_get_the_packets_that_were_sent(serve, tmp_path, encoder):
    server, flv = serve(*FLAGS), media.clip(seconds=10)
    sent = media.packets(flv)
    assert any(packet.pts > later.pts for packet, later in pairwise(sent["video"]))
    publisher = launch(ENCODERS[encoder], url=server.url())
    publisher.stdin.write(flv[: len(flv) * 2 // 3])
    publisher.stdin.flush()
    server.only("publisher")
    witness = Viewer(server)
    while witness.frame(9).body[5:] not in [packet.data for packet in sent["video"][media.GOP :]]:
        pass
    players = [
        join_across(
            server,
            lambda name=name: launch(PLAYERS[name], url=server.url(), file=tmp_path / name),
            kill,
        )
        for name in PLAYERS
    ]
    publisher.communicate(flv[len(flv) * 2 // 3 :], timeout=30)
    assert publisher.returncode == 0
    for name, player in zip(PLAYERS, players, strict=True):
        player.communicate(timeout=30)
        received = media.packets((tmp_path / name).read_bytes())
        assert len(received["video"]) < len(sent["video"]), name
        # GStreamer's muxer gives the packets times of its own.
        media.assert_tail_equal(received, sent, times=encoder == "ffmpeg")


@pytest.mark.parametrize(
    ("video", "audio"),
    [
        ("libx264", "aac"),
        ("libx265", "aac"),
        ("libsvtav1", "libopus"),
        ("libx264", None),
        (None, "aac"),
        (None, "libmp3lame"),
    ],
)
def test_each_codec_reaches_a_late_joiner_whole(serve, video, audio):
    server, flv = serve(*FLAGS), media.clip(video, audio)
    sent = media.packets(flv)
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=1900)
    witness = Viewer(server)
    late = tuple(packet.data for packet in sent["video" if video else "audio"] if packet.dts > 1500)
    while not witness.frame().body.endswith(late):
        pass
    viewer = join_across(server, lambda: media.AvViewer(server.url()), lambda _: None)
    publisher.send()
    publisher.close()
    media.assert_tail_equal(viewer.finish().packets, sent)
    if video:
        assert len(viewer.decoded["video"]) == len(viewer.packets["video"])


def test_a_decoding_viewer_plays_through_a_time_jump_and_a_reconnect(serve):
    server, flv = serve("--small-audience", 0, "--grace", 3), media.clip()
    viewer = media.AvViewer(server.url())
    server.only("viewer")
    server.settle()
    first = media.AvPublisher(server.url(), flv)
    first.send(until_ms=2300)
    first.send(shift_ms=3_600_000)
    first.close()
    second = media.AvPublisher(server.url(), flv)
    second.send()
    second.close()
    viewer.finish()
    sent = media.packets(flv)
    for track, packets in viewer.packets.items():
        assert [packet.data for packet in packets] == [packet.data for packet in sent[track]] * 2
        steps = [later.dts - packet.dts for packet, later in pairwise(packets)]
        assert 0 < min(steps) <= max(steps) <= 200
    assert len(viewer.decoded["video"]) == 2 * len(sent["video"])
    for take in (0, 1):
        shifts = {
            viewer.packets[track][(take + 1) * len(sent[track]) - 1].dts - sent[track][-1].dts
            for track in sent
        }
        assert len(shifts) == 1, "audio and video have drifted apart"


def test_the_demo_is_a_moving_picture_with_a_tone(serve):
    server = serve("--demo", "--require-key")
    pictures, sounds = set(), set()
    with av.open(
        server.url("live/demo"), timeout=30, options={"analyzeduration": "500000"}
    ) as demo:
        for frame in demo.decode():
            (pictures if isinstance(frame, av.VideoFrame) else sounds).add(bytes(frame.planes[0]))
            if len(pictures) > 10 and len(sounds) > 10:
                break
    assert len(pictures) > 10
    assert len(sounds) > 10
