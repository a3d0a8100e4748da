import os
import signal
import socket
from pathlib import Path
from statistics import mode

from tests.support.clients import Publisher, Viewer, numbers, refusal
from tests.support.crowd import Crowd
from tests.support.waiting import until

SLOW_WRITES = """
import gevent.monkey, fanout.delivery.channel as channel
sleep, real = gevent.monkey.get_original("time", "sleep"), channel.broadcast
channel.broadcast = lambda *arguments: sleep(0.05) or real(*arguments)
"""
FAST_WRITES = """
import fanout.delivery.channel as channel, fanout.delivery.broadcast as broadcast
channel.broadcast = broadcast.broadcast
"""


def test_a_saturated_server_refuses_new_viewers_and_serves_those_it_has(serve):
    server = serve("--workers", 1)
    crowd = Crowd(server, 14)

    def blames_networks():
        return any(found.trouble == "slow-viewers" for found in server.top().diagnoses)

    crowd.sizes[7] = 20_000
    Viewer(server, "s7", receive_buffer=4096)
    until(blames_networks)
    server.plant(0, SLOW_WRITES)
    server.logs("worker 0 is saturated, and takes no new viewers")
    until(lambda: not blames_networks(), 5)
    assert refusal(server) == "the server is full: it is saturated"
    health = server.get("/healthz")
    assert (health.status, health.body) == (503, b"the server is full: it is saturated\n")
    assert Publisher(server).answer["code"] == "NetStream.Publish.Start"
    server.plant(0, FAST_WRITES)
    until(lambda: server.get("/healthz").status == 200)
    assert refusal(server) is None
    crowd.assert_nothing_was_lost()


def test_viewers_go_to_a_worker_that_has_room(serve):
    server = serve()
    Crowd(server, 40)
    busy = mode(row.worker for row in server.actors("stream"))
    server.plant(busy, SLOW_WRITES)
    server.logs(f"worker {busy} is saturated")
    for _ in range(8):
        Viewer(server, "late")
    assert {row.worker for row in server.actors("viewer") if row.name == "live/late"} == {1 - busy}
    assert server.get("/healthz").status == 200


def test_a_stalled_worker_shows_in_healthz(serve):
    server = serve("--hang-timeout", 60)
    os.kill(pid := server.worker_pid(0), signal.SIGSTOP)

    def answer():
        with socket.create_connection(("127.0.0.1", server.http_port), 0.2) as sock:
            sock.send(b"GET /healthz HTTP/1.0\r\n\r\n")
            try:
                return sock.recv(1000)
            except TimeoutError:  # this one went to the stalled worker
                return b""

    assert until(lambda: b" 503 " in (said := answer()) and said).endswith(b"worker 0 is stalled\n")
    os.kill(pid, signal.SIGCONT)
    until(lambda: b" 200 " in answer())


def test_running_out_of_descriptors_refuses_viewers_and_then_pauses_accepting(serve):
    server = serve("--workers", 1, wrapper=["prlimit", "--nofile=100"])
    publisher, viewer = Publisher(server), Viewer(server)
    assert until(lambda: refusal(server)) == "the server is full: it is short of file descriptors"
    flood = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(60)]
    server.logs("accepting pauses: Too many open files")
    until(lambda: len(list(Path(f"/proc/{server.worker_pid(0)}/fd").iterdir())) == 100)
    until(lambda: "Too many open files (" in server.log)  # a second has passed
    assert max(row.messages for row in server.actors("listener")) < 100
    publisher.send_pictures(3)
    assert numbers(viewer.pictures_up_to(2)) == [0, 1, 2]
    for sock in flood + server.clients[2:]:
        sock.close()
    until(lambda: refusal(server) is None)
