import contextlib
import time
from itertools import pairwise

import pytest

from tests.support import wire
from tests.support.clients import Publisher, Viewer, numbers
from tests.support.waiting import until
from tests.support.wire import AAC_HEADER, AUDIO, AVC_HEADER, DATA, VIDEO

METADATA = wire.amf("onMetaData", {"width": 640})


def media(viewer):
    return [message for message in viewer.seen if message.type in (AUDIO, VIDEO, DATA)]


def test_a_joiner_gets_metadata_headers_and_the_frames_since_the_last_key_frame(serve):
    server = serve()
    publisher = Publisher(server)
    publisher.send(publisher.frame(DATA, 0, wire.amf("@setDataFrame") + METADATA))
    publisher.send_headers().send_pictures(25, sound=True)
    publisher.sync()
    viewer = Viewer(server)
    pictures = viewer.pictures_up_to(24)
    assert [message.body for message in media(viewer)[:3]] == [METADATA, AVC_HEADER, AAC_HEADER]
    assert numbers(pictures) == [20, 21, 22, 23, 24]
    assert [picture.time for picture in pictures] == [0, 40, 80, 120, 160]
    assert [sound.time for sound in media(viewer) if sound.type == AUDIO] == [0, 5, 45, 85, 125]


def test_a_viewer_who_comes_first_gets_everything(serve):
    server = serve()
    viewer = Viewer(server)
    server.only("stream")
    Publisher(server).send_headers().send_pictures(35, size=70_000)
    pictures = viewer.pictures_up_to(34)
    assert [picture.body for picture in pictures] == [
        wire.video(number, number % 10 == 0, 70_000) for number in range(35)
    ]


def test_a_viewer_of_nothing_is_told_so_after_the_grace_period(serve):
    server = serve("--grace", 0.5)
    viewer = Viewer(server)
    assert viewer.status()["code"] == "NetStream.Play.UnpublishNotify"
    assert viewer.status()["code"] == "NetStream.Play.Stop"
    viewer.wait_for_close()
    viewer.close()
    until(lambda: not server.actors("viewer") and not server.actors("stream"))


def test_a_large_audience_uses_every_worker_and_gets_the_same_frames(serve):
    server = serve()
    publisher = Publisher(server).send_headers()
    publisher.send_pictures(1)
    viewers = [Viewer(server) for _ in range(300)]
    for viewer in viewers:
        viewer.pictures_up_to(0)
    assert {row.worker for row in server.actors("viewer")} == {0, 1}
    for size in (100, 30_000):
        first = publisher.number
        publisher.send_pictures(3, size=size)
        expected = [(40 * n, wire.video(n, size=size)) for n in range(first, first + 3)]
        for viewer in viewers:
            assert [(f.time, f.body) for f in viewer.pictures_up_to(first + 2)] == expected


def test_a_small_audience_is_brought_to_its_streams_worker(serve):
    server = serve()
    server.plant_everywhere("import fanout.connection.seating as s; s.PLACEMENT_TIMEOUT = 10")
    Publisher(server).send_pictures(1)
    for _ in range(12):
        Viewer(server).pictures_up_to(0)
    assert {row.worker for row in server.actors("viewer")} == {server.only("stream").worker}


def test_a_track_that_starts_late_keeps_each_viewers_clock(serve):
    server = serve()
    publisher = Publisher(server)
    viewers = []
    for _ in range(2):
        publisher.send_pictures(10)
        publisher.sync()
        viewers.append(Viewer(server))
        viewers[-1].pictures_up_to(publisher.number - 1)
    cue = wire.amf("onCuePoint", {"name": "goal"})
    publisher.send(publisher.frame(AUDIO, 0, AAC_HEADER) + publisher.frame(DATA, 790, cue))
    publisher.send_pictures(2, sound=True)
    for viewer, zero in zip(viewers, (0, 400), strict=True):
        assert viewer.next(DATA)[1:] == (790 - zero, 1, cue)
        assert viewer.next(AUDIO).body == AAC_HEADER
        assert [viewer.frame(AUDIO).time + zero for _ in range(2)] == [805, 845]


def test_media_comes_on_the_stream_id_that_plays(serve):
    server = serve()
    Publisher(server).send_headers().send_pictures(3, sound=True)
    viewer = Viewer(server, "other")
    viewer.stream_id = viewer.create_stream()
    viewer.play("show")
    viewer.pictures_up_to(2)
    assert {message.stream_id for message in media(viewer)} == {2}


def test_a_paused_viewer_gets_nothing_and_then_carries_on(serve):
    server = serve()
    publisher, viewer, witness = Publisher(server), Viewer(server), Viewer(server)
    publisher.send_pictures(3)
    viewer.pictures_up_to(2)
    viewer.call("pause", True, 0)
    assert viewer.status()["code"] == "NetStream.Pause.Notify"
    publisher.send_pictures(3)
    witness.pictures_up_to(5)
    viewer.call("pause", False, 0)
    assert viewer.status()["code"] == "NetStream.Unpause.Notify"
    assert len(media(viewer)) == 3
    assert numbers(viewer.pictures_up_to(5)) == [3, 4, 5]


def test_video_turned_off_comes_back_at_a_key_frame(serve):
    server = serve()
    publisher, viewer = Publisher(server).send_headers(), Viewer(server)
    for wanted in (False, True):
        viewer.call("receiveVideo", wanted)
        viewer.create_stream()  # its answer follows the change
        publisher.send_pictures(7, sound=True)
        while wire.number_of(viewer.frame(AUDIO).body) < publisher.number - 1:
            pass
    header, *pictures = [message for message in media(viewer) if message.type == VIDEO]
    assert header.body == AVC_HEADER
    assert numbers(pictures) == [10, 11, 12, 13]
    assert [picture.time for picture in pictures] == [400, 440, 480, 520]


def test_sound_turned_off_comes_back_though_each_key_frame_is_alone_in_its_batch(serve):
    server = serve()
    publisher, viewer = Publisher(server).send_headers(), Viewer(server)
    for wanted in (False, True):
        viewer.call("receiveAudio", wanted)
        viewer.create_stream()
        for number in range(publisher.number, publisher.number + 7):
            publisher.send_pictures(1)
            viewer.frame(VIDEO)
            publisher.send(publisher.frame(AUDIO, publisher.time, wire.audio(number)))
            publisher.sync()
    viewer.create_stream()
    header, first, *_ = [message.body for message in media(viewer) if message.type == AUDIO]
    assert (header, first) == (AAC_HEADER, wire.audio(10))


def test_a_header_survives_though_its_sound_is_older_than_the_first_picture(serve):
    server = serve()
    publisher, viewer = Publisher(server), Viewer(server)
    publisher.time = 100
    publisher.send_pictures(1)
    viewer.frame()
    for time_, body in [(0, AAC_HEADER), (90, wire.audio(0)), (113, wire.audio(1))]:
        publisher.send(publisher.frame(AUDIO, time_, body))
    assert [viewer.next(AUDIO)[1::2] for _ in range(2)] == [(0, AAC_HEADER), (13, wire.audio(1))]


@pytest.mark.parametrize("flood", [("receiveAudio", True), ("play", "show")])
def test_a_viewer_that_floods_commands_is_closed(serve, flood):
    server = serve()
    viewer = Viewer(server, receive_buffer=4096)
    with contextlib.suppress(ConnectionError):
        viewer.send(wire.command(flood[0], 0, None, flood[1], stream_id=1) * 5000)
    until(lambda: "commands too fast" in server.log or "reads no replies" in server.log)


def test_a_slow_viewer_skips_to_a_key_frame_and_holds_up_nobody(serve):
    server = serve("--max-lag", 0.5)
    publisher = Publisher(server).send_headers()
    slow, healthy = Viewer(server, receive_buffer=4096), Viewer(server)
    began = time.monotonic()
    while time.monotonic() < began + 2 or publisher.number < 100:  # well past the allowed lag
        publisher.send_pictures(1, size=20_000)
        assert numbers([healthy.frame()]) == [publisher.number - 1]
        time.sleep(0.01)
    pictures = slow.pictures_up_to(publisher.number - 1)
    skips = [after for before, after in pairwise(numbers(pictures)) if after != before + 1]
    assert skips
    assert all(number % 10 == 0 for number in skips)
    assert [picture.time for picture in pictures] == list(range(0, 40 * len(pictures), 40))


def test_a_stuck_viewer_is_closed(serve):
    server = serve("--stuck-timeout", 1)
    publisher = Publisher(server)
    Viewer(server, receive_buffer=4096)
    server.only("viewer")
    publisher.send_pictures(50, size=20_000)
    until(lambda: not server.actors("viewer"))
    until(lambda: "took no data for 1 s" in server.log)
