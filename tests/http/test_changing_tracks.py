"""Streams whose picture or sound pauses, while the publisher stays."""

import io
import subprocess
from operator import itemgetter

import av
import pytest

from fanout.media.frame import AUDIO, VIDEO, Frame
from fanout.packaging.lineup import Lineup, Piece, Runs
from fanout.stream.batcher import Batcher
from tests.recording.support import completed, pictures, play, publish
from tests.support import media, wire
from tests.support.downloads import Download
from tests.support.programs import need


@pytest.fixture(scope="module")
def still_screen():
    """No picture from 2 s to 15 s, and no key frame after that."""
    graph = "testsrc=64x64:r=10:d=18,select='lt(t,2)+gte(t,15)'[out0];sine=d=18[out1]"
    options = "-fps_mode passthrough -c:v libx264 -pix_fmt yuv420p -tune zerolatency"
    options += " -sc_threshold 0 -c:a aac -max_interleave_delta 100000 -f flv -"
    command = [need("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", graph, *options.split()]
    return subprocess.run(command, capture_output=True, check=True).stdout


def test_pictures_that_go_on_without_a_key_frame_are_kept(serve, tmp_path, still_screen):
    server = serve("--grace", 0, "--workers", 1, "--record", tmp_path, "--max-lag", 100)
    publisher = media.AvPublisher(server.url(), still_screen)
    publisher.send(until_ms=1500)
    downloads = [Download(server, f"/live/show.{format}") for format in ("flv", "ts")]
    assert all(download.response.peek(1) for download in downloads)
    publisher.send()
    publisher.close()
    sent, sounds = pictures(still_screen), len(play(still_screen).packets["audio"])
    with_repeats = sent[:20] + sent
    for download in downloads:
        played = media.AvViewer(io.BytesIO(download.response.read())).finish()
        assert [checksum for checksum, _ in played.pictures] == with_repeats
        assert len(played.packets["audio"]) == pytest.approx(sounds, abs=2)
    paths = completed(tmp_path, 3)
    assert pictures(*paths) == with_repeats
    assert sum(len(play(path).packets["audio"]) for path in paths) == pytest.approx(sounds, abs=2)
    for path in paths:  # as in HLS, where FFmpeg goes by the first init segment
        with av.open(path) as file:
            assert file.streams.audio[0].id == 2


def events_of(ticks, lead=0, pause=(), joins_at=0):
    """Each frame is read by itself. The picture's header changes at tick 400."""
    batcher, runs = Batcher("live/show", 1), Runs()
    frames = [(-1, Frame(VIDEO, 0, wire.AVC_HEADER)), (-1, Frame(AUDIO, 0, wire.AAC_HEADER))]
    frames.append((2000 + 40 * 400, Frame(VIDEO, 0, wire.AVC_HEADER + b"\1")))
    for tick in range(ticks):
        picture = Frame(VIDEO, 40 * tick, wire.video(tick, tick % 50 == 0))
        frames += [(2000 + 40 * tick, picture)] * (tick not in pause)
        frames.append((2000 + 40 * tick - lead, Frame(AUDIO, 40 * tick, wire.audio(tick))))
    for sent_at, frame in sorted(frames, key=itemgetter(0)):
        for batch in batcher.add([frame], 1.0):
            yield from runs.add(batch) if sent_at >= 2000 + 40 * joins_at else ()


def tracks_of(events):
    return [list(event.firsts) for event in events if isinstance(event, Lineup)]


def frames_of(events, kind):
    frames = [frame for event in events if isinstance(event, Piece) for frame in event.frames]
    return [frame for frame in frames if frame.kind == kind and frame.data[1]]


@pytest.mark.parametrize("lead", [60, 1500, -300, -1500])
def test_sound_that_is_sent_early_or_late_is_not_taken_for_absent(lead):
    events = list(events_of(500, lead, joins_at=100))
    assert tracks_of(events) == [[VIDEO, AUDIO]] * 2
    sounds = frames_of(events, AUDIO)
    first = 100 + max(0, -(-lead // 40))
    assert [wire.number_of(sound.data) for sound in sounds] == list(range(first, 500))
    assert sounds[0].time >= frames_of(events, VIDEO)[0].time


def test_nothing_is_repeated_when_a_pause_ends_with_a_header_and_a_key_frame():
    events = list(events_of(500, pause=range(110, 400)))
    assert tracks_of(events) == [[VIDEO, AUDIO], [AUDIO], [VIDEO, AUDIO]]
    shown = [wire.number_of(picture.data) for picture in frames_of(events, VIDEO)]
    assert shown == [*range(110), *range(400, 500)]
    assert len(frames_of(events, AUDIO)) == 500


def test_an_mp4_ends_when_its_sound_changes_form(serve):
    server = serve("--grace", 300, "--workers", 1)
    first = media.AvPublisher(server.url(), media.clip())
    first.send(until_ms=900)
    download = Download(server, "/live/show.mp4")
    assert download.response.peek(1)
    first.send()
    first.close()
    server.logs("is off air")
    publish(server, media.clip(sample_rate=16000))
    assert len(download.play().pictures) == 100
