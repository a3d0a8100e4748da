"""What ends up in the files."""

import os
import signal
import struct

import av
import pytest

from fanout.packaging.boxes import boxes
from fanout.recording.files import SKIP_THE_REST
from tests.recording.support import (
    assert_ffmpeg_decodes,
    box_types,
    completed,
    diagnosis,
    files,
    fragments,
    pictures,
    play,
    publish,
    send_tags,
    states,
)
from tests.support import media
from tests.support.clients import Publisher
from tests.support.downloads import HlsPlayer
from tests.support.waiting import until


def test_a_burst_is_recorded_whole_and_in_sync_for_each_codec(serve, tmp_path):
    server = serve("--record", tmp_path)
    kinds = {
        "both": ("libx264", "aac"),
        "video": ("libx264", None),
        "audio": (None, "aac"),
        "hevc": ("libx265", "aac"),
    }
    for name, codecs in kinds.items():
        flv = media.clip(*codecs)
        publish(server, flv, f"live/{name}")
        (path,) = completed(tmp_path / "live" / name)
        played, sent = play(path), play(flv)
        media.assert_plays_the_end_of(played, flv)
        for track, packets in sent.packets.items():
            assert [p.data for p in played.packets[track]] == [p.data for p in packets]
        assert assert_ffmpeg_decodes(path) == sum(map(len, sent.decoded.values()))
        with av.open(path) as file:
            assert file.start_time / av.time_base < 0.1
            assert file.duration / av.time_base == pytest.approx(4, abs=0.2)


def test_rotation_loses_no_frame_and_each_file_stands_alone(serve, tmp_path):
    server, flv = serve("--record", tmp_path, "--record-rotate", 5), media.clip(seconds=20)
    publish(server, flv)
    paths, sent = completed(tmp_path, 4), play(flv)
    played = [play(path) for path in paths]
    assert pictures(*paths) == pictures(flv)
    assert [len(each.pictures) for each in played] == [125] * 4
    assert sum(len(each.sound_times) for each in played) == len(sent.sound_times)
    media.assert_plays_the_end_of(played[-1], flv)
    assert played[-1].pictures[0][1] < 0.2
    assert assert_ffmpeg_decodes(paths[2]) > 125


def test_a_file_has_its_duration_and_an_index_of_its_key_frames(serve, tmp_path):
    publish(serve("--record", tmp_path, "--workers", 1), media.clip())
    (path,) = completed(tmp_path)
    assert box_types(path) == [b"ftyp", b"free", b"moov", *[b"moof", b"mdat"] * 4, b"mfra"]
    data = path.read_bytes()
    (timescale,) = struct.unpack_from(">I", data, data.index(b"mvhd") + 16)
    assert struct.unpack_from(">Q", data, data.index(b"mehd") + 8) == (4 * timescale,)
    (_, video_index), _, _ = boxes(data[-int.from_bytes(data[-4:]) :][8:])
    rows = list(struct.iter_unpack(">QQ3x", video_index[24:]))
    keys = [packet for packet in play(path).packets["video"] if packet.is_key]
    assert [time for time, _ in rows] == [packet.pts for packet in keys]
    assert {data[offset + 4 : offset + 8] for _, offset in rows} == {b"moof"}
    with av.open(path) as file:
        file.seek(2_500_000)
        assert next(file.decode(video=0)).pts == keys[2].pts


def test_new_headers_or_a_new_publisher_open_a_file_and_nothing_stays_alive(serve, tmp_path):
    server = serve("--record", tmp_path, "--grace", 1)
    clips = [media.clip(), media.clip(size=(320, 180)), media.clip()]
    send_tags(Publisher(server), *clips[:2])
    publish(server, clips[2])
    assert [pictures(path) for path in completed(tmp_path, 3)] == [pictures(flv) for flv in clips]
    until(lambda: not any(map(server.actors, ("recorder", "filer", "packager", "stream"))))


def test_sigterm_keeps_the_last_frame(serve, tmp_path):
    server, flv = serve("--record", tmp_path), media.clip(audio=None)
    server.plant(0, "from fanout.feed.messages import *; LOCATOR.ask(Find('live/show'))")
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=2500)
    sent = [packet.data for packet in media.packets(flv)["video"] if packet.dts < 2500]
    count = "stream('live/show').batcher.timeline.clocks[9].frames"
    until(lambda: f"{len(sent)}" in server.run("shell", "--worker", 0, input=count + "\n"))
    assert server.top().viewers == 0
    os.killpg(server.process.pid, signal.SIGTERM)
    assert server.process.wait(10) == 0
    (path,) = files(tmp_path)
    assert box_types(path)[-1] == b"mfra"
    assert [packet.data for packet in play(path).packets["video"]] == sent


def test_after_kill_9_a_file_plays_up_to_its_last_fragment(serve, tmp_path):
    server, flv = serve("--record", tmp_path), media.clip()
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=3600)
    until(lambda: fragments(tmp_path) == 3)
    os.killpg(server.process.pid, signal.SIGKILL)
    server.process.wait()
    (path,) = files(tmp_path)
    with path.open("ab") as file:  # as if the kill had struck within a write
        file.write(SKIP_THE_REST + bytes(range(200)))
    assert pictures(path) == pictures(flv)[:75]
    assert assert_ffmpeg_decodes(path) > 200


def test_recording_and_hls_share_one_muxer_and_a_stop_leaves_hls_whole(serve, tmp_path):
    server, flv = serve("--record", tmp_path, "--grace", 0), media.clip()
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=1600)
    until(lambda: fragments(tmp_path))
    player = HlsPlayer(server)
    assert server.only("packager").name == "live/show as segments"
    server.run("record", "stop", "live/show")
    assert 25 < len(pictures(*completed(tmp_path))) < 50
    publisher.send()
    publisher.close()
    urls = player.files(player.wait_for("ENDLIST"))
    assert pictures(b"".join(server.get(url).body for url in urls)) == pictures(flv)


def test_a_stream_that_mp4_cannot_carry_is_reported(serve, tmp_path):
    server = serve("--record", tmp_path, "--workers", 1)
    camera = media.AvPublisher(server.url(), media.clip("libx264", "pcm_alaw", sample_rate=8000))
    camera.send(until_ms=1500)
    Publisher(server, "garbage").send_headers().send_pictures(60, sound=True)
    server.logs("cannot record live/show: MP4 cannot carry this stream's g711 audio")
    server.logs("cannot record live/garbage")
    assert diagnosis(server, "cannot be made").trouble == "recording"
    assert states(server) == {"live/show": "failing", "live/garbage": "failing"}
    assert not files(tmp_path)
    camera.close()
