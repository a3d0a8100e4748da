import os
import signal
import threading
from itertools import pairwise

import pytest

from tests.support import wire
from tests.support.clients import Publisher, Viewer, join_across, numbers
from tests.support.waiting import until
from tests.support.wire import AVC_HEADER, VIDEO

STARTED = "NetStream.Publish.Start"


def steps(frames):
    return {later.time - frame.time for frame, later in pairwise(frames)}


def test_viewers_carry_on_at_the_first_key_frame_of_a_returning_publisher(serve):
    server = serve()
    first, viewer = Publisher(server).send_headers(), Viewer(server)
    first.time = 500_000
    first.send_pictures(5)
    pictures = viewer.pictures_up_to(4)
    first.close()
    second = Publisher(server)
    second.number = 17
    second.send(second.frame(VIDEO, 0, AVC_HEADER + b"new"))
    second.send_pictures(6)
    assert viewer.next(VIDEO).body == AVC_HEADER + b"new"
    pictures += viewer.pictures_up_to(22)
    assert numbers(pictures) == [0, 1, 2, 3, 4, 20, 21, 22]
    assert steps(pictures) == {40}


def test_viewers_carry_on_when_the_publishers_worker_dies(serve):
    server = serve("--small-audience", 0, may_crash=True)
    first = Publisher(server).send_headers()
    viewer = join_across(server, lambda: Viewer(server))
    first.send_pictures(5)
    pictures = viewer.pictures_up_to(4)
    os.kill(server.worker_pid(server.only("stream").worker), signal.SIGKILL)
    first.wait_for_close()
    until(lambda: "ended with signal 9" in server.log)
    second = Publisher(server).send_headers()
    second.number = 10
    second.send_pictures(5)
    pictures += viewer.pictures_up_to(14)
    assert numbers(pictures) == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]
    assert steps(pictures) == {40}
    until(lambda: len(server.actors("writer")) == 2)


def test_viewers_are_told_when_the_publisher_stays_away(serve):
    server = serve("--grace", 1)
    publisher, viewer = Publisher(server), Viewer(server)
    server.settle()
    publisher.send_pictures(3)
    publisher.call("deleteStream", 1)
    assert publisher.status()["code"] == "NetStream.Unpublish.Success"
    assert numbers(viewer.pictures_up_to(2)) == [0, 1, 2]
    assert viewer.status()["code"] == "NetStream.Play.UnpublishNotify"


def test_a_joiner_gets_no_stale_frames_while_the_publisher_is_away(serve):
    server = serve()
    first, witness = Publisher(server), Viewer(server)
    first.send_pictures(3)
    witness.pictures_up_to(2)
    first.close()
    until(lambda: "off air" in server.log)
    viewer, second = Viewer(server), Publisher(server)
    second.number = 10
    second.send_pictures(1)
    assert numbers([viewer.frame()]) == [10]


def test_a_silent_publisher_is_replaced(serve):
    server = serve()
    silent = Publisher(server)
    silent.send_pictures(1)
    assert Publisher(server).answer["code"] == STARTED
    silent.wait_for_close()


@pytest.mark.parametrize("bytes_at_a_time", [1000, 1], ids=["whole frames", "one slow frame"])
def test_a_live_publisher_is_never_replaced(serve, bytes_at_a_time):
    server = serve()
    live, viewer, answered = Publisher(server), Viewer(server), threading.Event()

    def keep_sending():
        while not answered.is_set():
            data = live.pictures(1, size=500)
            for at in range(0, len(data), bytes_at_a_time):
                live.send(data[at : at + bytes_at_a_time])
                answered.wait(0.04)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        rival = Publisher(server)
    finally:
        answered.set()
        sender.join()
    assert rival.answer["code"] == "NetStream.Publish.BadName"
    assert "live publisher" in rival.answer["description"]
    assert numbers(viewer.pictures_up_to(live.number - 1)) == list(range(live.number))


def test_a_publisher_that_sends_nothing_is_closed(serve):
    server = serve("--idle-timeout", 1)
    Publisher(server).wait_for_close()
    until(lambda: "no frame came for 1 s" in server.log)


def test_a_crowd_of_unwatched_streams_is_read_to_the_end_though_nothing_more_comes(serve):
    server = serve("--workers", 1)
    publishers = [Publisher(server, f"camera{number}") for number in range(80)]
    os.kill(worker := server.worker_pid(0), signal.SIGSTOP)
    for publisher in publishers:
        publisher.send_pictures(3)
        publisher.send(wire.message(4, 0, b"\0\6ping", channel=2))
    os.kill(worker, signal.SIGCONT)
    for publisher in publishers:
        while publisher.next(4).body != b"\0\7ping":
            pass
    assert numbers(Viewer(server, "camera79").pictures_up_to(2)) == [0, 1, 2]
