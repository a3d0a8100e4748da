"""Connections move between worker processes, at any byte."""

import threading

from tests.support import wire
from tests.support.clients import Publisher, Viewer, numbers


def bodies(first, count, size):
    return [wire.video(number, number % 10 == 0, size) for number in range(first, first + count)]


def test_a_publisher_moves_in_the_middle_of_a_header_and_of_a_chunk(serve):
    server = serve()
    publisher, viewer = Publisher(server), Viewer(server)
    workers = []
    for cut in (1, 7, 12, 60, 140, 141, 200):
        whole, next_one = publisher.pictures(1, size=500), publisher.pictures(1, size=500)
        publisher.send(whole + next_one[:cut])
        # One write is one read here, so the cut-off frame has been read with the whole one.
        assert viewer.frame().body == bodies(publisher.number - 2, 1, 500)[0]
        server.move_across(server.only("publisher"))
        workers.append(server.only("publisher").worker)
        publisher.send(next_one[cut:])
        assert viewer.frame()[1::2] == (
            publisher.time - 40,
            bodies(publisher.number - 1, 1, 500)[0],
        )
    assert workers[::2] != workers[1::2]
    assert set(workers) == {0, 1}


def test_a_viewer_moves_with_a_chunk_half_written_and_a_command_half_read(serve):
    server = serve("--max-lag", 60)
    publisher, viewer = Publisher(server), Viewer(server, receive_buffer=4096)
    command = wire.command("createStream", 7, None)
    viewer.send(command[:20])
    # Far more than the kernel will hold, so the Writer is stopped inside a frame.
    publisher.send_pictures(8, size=300_001)
    publisher.sync()
    pictures = []
    for _ in range(4):
        pictures.append(viewer.frame())
        before = server.only("viewer")
        server.move_across(before)
        assert server.only("viewer").worker != before.worker
    pictures += viewer.pictures_up_to(7)
    assert [picture.body for picture in pictures] == bodies(0, 8, 300_001)
    assert [picture.time for picture in pictures] == list(range(0, 320, 40))
    viewer.send(command[20:])
    assert viewer.result() == ["_result", 7, None, 2]


def test_both_move_again_and_again_under_a_running_stream(serve):
    server = serve("--max-lag", 60)
    publisher, viewer, done = Publisher(server), Viewer(server), threading.Event()
    publisher.send_pictures(1)
    pictures = [viewer.frame()]

    def keep_sending():
        while not done.wait(0.002):
            publisher.send_pictures(1, key_every=3)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        for kind in ("viewer", "publisher", "viewer") * 10:
            server.move_across(server.only(kind))
    finally:
        done.set()
        sender.join()
    pictures += viewer.pictures_up_to(publisher.number - 1)
    assert numbers(pictures) == list(range(publisher.number))
    assert [picture.time for picture in pictures] == list(range(0, publisher.time, 40))
