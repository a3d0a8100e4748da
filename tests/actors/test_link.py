import _socket
import os
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path

import gevent
import pytest
from msgspec import Struct

from actors import ActorDeadError, Link, introduce, link
from tests.actors.support import Note, Pal, pal_of, until


@pytest.fixture
def start_peer():
    processes = []

    def start():
        ours, theirs = _socket.socketpair()
        command = [sys.executable, "-c", "import tests.actors.support as s; s.run_peer()"]
        processes.append(subprocess.Popen(command, stdin=theirs, cwd=Path(__file__).parents[2]))
        theirs.close()
        Link.start(processes[-1].pid, ours)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_plain_data_large_and_small_crosses_in_order(start_peer):
    remote = pal_of(start_peer())
    values = [1, "two", b"3" * 5_000_000, {"four": [None]}]
    futures = [remote.ask(value, block=False) for value in values]
    assert [future.get(timeout=20) for future in futures] == values


def test_a_ref_works_wherever_it_is_sent(start_peer):
    first, second, local = start_peer(), start_peer(), Pal().launch()
    introduce(first.pid, second.pid)
    assert pal_of(first).ask(Note("back", forward_to=local.ref), timeout=20) is local.ref
    assert pal_of(first).ask(Note("on", forward_to=pal_of(second)), timeout=20).node == second.pid


def test_each_socket_arrives_with_its_own_message(start_peer):
    remote, ends = pal_of(start_peer()), []
    for number in range(300):
        ours, theirs = _socket.socketpair()
        ends.append(socket.socket(fileno=ours.detach()))
        remote.tell(Note(str(number), socket=theirs))
    remote.ask("sync", timeout=20)
    for number, end in enumerate(ends):
        with end:
            assert end.recv(10) == str(number).encode()
            assert end.recv(10) == b"", "a copy of the socket was left open"


def test_a_busy_process_takes_many_sockets_each_time_that_it_polls():
    class Hog(Pal):
        def on_receive(self, message):
            time.sleep(0.01)
            self.heard.append(message)
            gevent.spawn(self.ref.tell, message)

    ours, theirs = _socket.socketpair()
    sender, _ = Link(1, ours).launch(), Link.start(2, theirs)
    receiver, hogs = Pal().launch(), [Hog().launch() for _ in range(5)]
    for hog in hogs:
        hog.ref.tell("again")
    for number in range(100):
        sender.request(link.Verb.POST, receiver.id, link.Meet(number, _socket.socket()), None)
    until(lambda: len(receiver.heard) == 100)
    assert len(hogs[0].heard) < 50


@pytest.mark.parametrize(("order", "cause"), [("crash", "as asked"), ("die", "link .* is lost")])
def test_askers_and_monitors_learn_of_a_remote_end(start_peer, order, cause):
    remote, watcher = pal_of(start_peer()).ask(Note("who"), timeout=20), Pal().launch()
    watcher.monitor(remote)
    with pytest.raises(ActorDeadError, match=cause):
        remote.ask(Note(order))
    [down] = until(lambda: watcher.downs)
    assert down.ref == remote
    assert down.crash is not None


def test_what_cannot_cross_fails_for_its_sender_alone(start_peer):
    class KnownOnlyHere(Struct):
        pass

    remote = pal_of(start_peer())
    with pytest.raises(TypeError, match="cannot be sent"):
        remote.tell(object())
    with pytest.raises(ActorDeadError, match="cannot read"):
        remote.ask(KnownOnlyHere(), timeout=20)
    assert remote.ask("fine") == "fine"
    assert remote.stop(timeout=5) is True


def test_a_link_that_is_not_drained_refuses_more(start_peer, monkeypatch):
    monkeypatch.setattr(link, "UNSENT_LIMIT", 1000)
    remote = pal_of(start_peer())
    assert [remote.tell(bytes(600)) for _ in range(3)] == [True, True, False]


def test_a_process_that_is_out_of_descriptors_loses_one_message_and_not_the_link(start_peer):
    peer = start_peer()
    remote = pal_of(peer)
    remote.ask("started", timeout=20)
    limits = resource.prlimit(peer.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(peer.pid, resource.RLIMIT_NOFILE, (4, limits[1]))
    with pytest.raises(ActorDeadError, match="out of file descriptors"):
        remote.ask(Note("lost", socket=_socket.socket()))
    resource.prlimit(peer.pid, resource.RLIMIT_NOFILE, limits)
    ours, theirs = _socket.socketpair()
    remote.ask(Note("found", socket=theirs))
    assert ours.recv(10) == b"found"


def test_a_socket_that_was_sent_away_is_no_longer_polled_here(start_peer):
    (ours, theirs), pal = _socket.socketpair(), Pal().launch()
    polled = f" ino:{os.fstat(theirs.fileno()).st_ino:x} "
    epoll_set = Path(f"/proc/self/fdinfo/{gevent.get_hub().loop.fileno()}")
    watch = pal.when_readable(theirs.fileno(), "readable")
    watch.arm()
    until(lambda: polled in epoll_set.read_text())
    watch.cancel()
    pal_of(start_peer()).tell(Note("moving", socket=theirs))
    assert polled not in epoll_set.read_text()
    ours.close()
