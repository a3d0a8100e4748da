"""A large state makes an upgrade take longer, and neither fails it nor costs a worker."""

import contextlib
import io
from concurrent.futures import ThreadPoolExecutor

import av
import pytest

from fanout.control.reports import Upgraded
from fanout.control.requests import Upgrade
from fanout.errors import UserError
from tests.support import media, wire
from tests.support.clients import Publisher, Viewer
from tests.support.downloads import Download, HlsPlayer
from tests.support.waiting import until
from tests.upgrade.test_handover import upgrade

# Each SlowEntry blocks the process while it is pickled, and again while it is unpickled.
HANDLERS = """
    import gevent.monkey
    sleep = gevent.monkey.get_original("time", "sleep")
    class SlowEntry:
        def __init__(self, seconds): self.seconds = seconds
        def __reduce__(self):
            sleep(self.seconds)
            source = f"__import__('gevent.monkey').monkey.get_original('time', 'sleep')"
            return eval, (f"{source}({self.seconds})" + " " * 70_000,)
    def on_stream_start(stream):
        stream.state["entries"] = list(range(2_000_000))
        stream.state["slow"] = [SlowEntry(seconds) for seconds in DELAYS]
    def on_frame(stream, frame):
        frame.data += b" %d" % len(stream.state["entries"])
        return frame
"""
FRAME_SIZE, GOP_FRAMES = 200_000, 250
"""40 Mbit/s at 25 frames a second, with a key frame every 10 s."""
FRAME_COUNT = 2 * GOP_FRAMES - 5


def start_with_state(serve, write, delays, **options):
    handlers = write(f"{HANDLERS}\n    DELAYS = {delays}")
    flags = "--workers", 1, "--hang-timeout", 1.5, "--handler-compute-limit", 5000
    return serve("--handlers", handlers, *flags, **options)


def test_an_upgrade_that_fails_on_a_large_state_kills_no_worker(serve, write):
    server = start_with_state(serve, write, [4.5, *[0.1] * 200], may_crash=True)
    publisher, viewer, worker = Publisher(server), Viewer(server), server.worker_pid(0)
    with pytest.raises(UserError, match="the old code keeps serving"):
        server.ask(Upgrade(), Upgraded, 60)
    publisher.send_pictures(1)
    assert viewer.frame().body == wire.video(0, key=True) + b" 2000000"
    assert server.worker_pid(0) == worker


def test_an_upgrade_that_makes_progress_outlasts_the_timeouts(serve, write):
    server = start_with_state(serve, write, [2.1, 0.3, 0.3])
    publisher, viewer = Publisher(server), Viewer(server)
    upgrade(server)
    publisher.send_pictures(1)
    assert viewer.frame().body == wire.video(0, key=True) + b" 2000000"


def publish_frames(publisher, numbers_to_send):
    """Decodable H.264: a clip's key frame, padded with a filler NAL unit that has the number."""
    key_frame = media.packets(media.clip(audio=None, seconds=1))["video"][0].data
    for number in numbers_to_send:
        filler = b"\x0c" + b"\xff" * FRAME_SIZE + b"%08d" % number
        tag = b"\x27\1\0\0\0" if number % GOP_FRAMES else b"\x17\1\0\0\0"
        body = tag + key_frame + len(filler).to_bytes(4) + filler
        publisher.send(publisher.frame(wire.VIDEO, 40 * number, body))
    publisher.sync()


def read_numbers(messages, received):
    for message in messages:
        if message.type == wire.VIDEO and message.body[1] == 1:
            received.append(int(message.body[-8:]))
            if received[-1] == FRAME_COUNT + 1:
                return


@pytest.mark.alone
def test_recorded_high_bitrate_streams_with_long_gops_are_upgraded(serve, tmp_path):
    flags = "--record-buffer", 2048, "--max-lag", 60, "--idle-timeout", 120  # for the burst
    server = serve("--record", tmp_path, *flags)
    with av.open(io.BytesIO(media.clip(audio=None, seconds=1))) as clip:
        header = b"\x17\0\0\0\0" + clip.streams.video[0].codec_context.extradata
    publishers, players, received = [], [], []
    with ThreadPoolExecutor(6) as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(server.stop)  # which ends the readers
        for name in ("s0", "s1", "s2"):
            publishers.append(publisher := Publisher(server, name))
            publisher.send(publisher.frame(wire.VIDEO, 0, header))
            publish_frames(publisher, range(2))
            viewer, download = Viewer(server, name), Download(server, f"/live/{name}.flv")
            download.flv_tracks()
            for messages in (iter(viewer.reader.next, None), download.flv_tags()):
                received.append([])
                pool.submit(read_numbers, messages, received[-1])
            publish_frames(publisher, range(2, FRAME_COUNT))
            players.append(HlsPlayer(server, f"/live/{name}.m3u8"))
        until(lambda: all(FRAME_COUNT - 2 in one for one in received), 60)
        server.settle()
        until(lambda: not any(row.bytes for row in server.actors("filer")), 60)
        playlists = [player.playlist() for player in players]
        segments = [server.get(player.files()[-1]).body for player in players]
        assert "closed" not in upgrade(server)
        assert [player.playlist() for player in players] == playlists
        assert [server.get(player.files()[-1]).body for player in players] == segments
        for publisher in publishers:
            publish_frames(publisher, range(FRAME_COUNT, FRAME_COUNT + 3))
        until(lambda: all(FRAME_COUNT + 1 in one for one in received), 60)
        for publisher in publishers:
            publisher.close()
        until(lambda: not server.actors("recorder") and not server.actors("filer"), 60)
    assert received == [list(range(FRAME_COUNT + 2))] * 6
    assert len(list(tmp_path.rglob("*.mp4"))) == 3
    for file in tmp_path.rglob("*.mp4"):
        with av.open(file) as recording:
            assert sum(packet.size > 0 for packet in recording.demux()) == FRAME_COUNT + 3
        file.unlink()


def test_feeds_keep_their_state_while_a_slow_import_delays_their_launch(install, serve, tmp_path):
    install("fanout/master/handing.py", "STILL_PER_CLIENT = 4.0", "STILL_PER_CLIENT = 15.0")
    server = serve("--workers", 1, "--record", tmp_path / "recordings")
    publisher = media.AvPublisher(server.url(), media.clip())
    publisher.send(until_ms=2500)
    player = HlsPlayer(server)
    playlist = player.wait_for("#EXTINF", 2)
    register = 'named("directory")'
    install("fanout/master/taking.py", register, f"gevent.sleep(3.2); {register}")
    upgrade(server)
    assert len(server.actors("stream")) == 1
    assert player.playlist() == playlist
    publisher.close()
