import os
import signal

import pytest

from tests.support import media
from tests.support.clients import Publisher, Viewer, numbers
from tests.support.downloads import HlsPlayer, LivePublisher
from tests.support.peers import free_port
from tests.support.waiting import until

RULES = """
    from fanout import Reject
    def on_play(request):
        if request.query.get("token") not in ("viewer", "edge"):
            raise Reject("no token")
"""


def base(server):
    return f"rtmp://127.0.0.1:{server.port}"


def assert_gets_nothing(server, name="show"):
    viewer = Viewer(server, name)
    while viewer.status()["code"] != "NetStream.Play.Stop":
        pass
    assert not [message for message in viewer.seen if message.type in (8, 9)]


def test_an_edge_pulls_once_for_all_its_workers_and_lets_go(serve):
    origin = serve("--workers", 1)
    edge = serve("--origin", base(origin), "--small-audience", 0)
    publisher = Publisher(origin).send_headers()
    publisher.send_pictures(13)
    assert not origin.actors("viewer")
    viewers = [Viewer(edge) for _ in range(16)]
    for viewer in viewers:
        assert numbers(viewer.pictures_up_to(12)) == [10, 11, 12]
    assert {row.worker for row in edge.actors("viewer")} == {0, 1}
    assert len(origin.actors("viewer")) == 1
    for viewer in viewers:
        viewer.close()
    until(lambda: publisher.send_pictures(1) or not origin.actors("viewer"))
    assert not edge.relays()


def test_http_viewers_wake_an_edge(serve):
    origin = serve("--workers", 1)
    edge = serve("--origin", f"rtmp://127.0.0.1:{free_port()},{base(origin)}")
    LivePublisher(origin, media.clip(seconds=30))
    assert HlsPlayer(edge).files()
    assert media.AvViewer(edge.http("live/show.ts")).stop_after(10).pictures
    assert len(origin.actors("viewer")) == 1
    for name in ("none", "%20show", "sh%09ow"):
        assert edge.get(f"/live/{name}.flv").status == 404


def test_an_edge_fails_over_from_a_dead_and_from_a_hung_origin(serve):
    first, second = (serve("--workers", 1, "--hang-timeout", 60) for _ in range(2))
    dead = f"rtmp://127.0.0.1:{free_port()}"
    edge = serve("--origin", f"{dead},{base(first)}", "--origin", base(second))
    one, two = Publisher(first), Publisher(second)
    two.number = 100
    one.send_pictures(2)
    two.send_pictures(2)
    viewer = Viewer(edge)
    assert numbers(viewer.pictures_up_to(1)) == [0, 1]
    assert edge.relay("up").error == f"{dead}: Connection refused"
    os.kill(first.worker_pid(0), signal.SIGSTOP)
    assert numbers(viewer.pictures_up_to(101)) == [100, 101]
    assert edge.relay("up").peer == base(second)
    os.kill(first.worker_pid(0), signal.SIGCONT)


def test_an_edge_outwaits_a_draining_origin_and_repeats_nothing_of_a_silent_one(serve):
    origin = serve("--workers", 1)
    edge = serve("--workers", 1, "--origin", base(origin))
    edge.plant(0, "import fanout.relay.edge as e; e.EdgePuller.patience = 1.5")
    edge.plant(0, "import fanout.relay.puller as p; p.LONG_TRY, p.WATCH_EVERY = 1, 0.1")
    publisher = Publisher(origin)
    publisher.send_pictures(2)
    origin.run("drain", "--notice", 0)
    viewer = Viewer(edge)
    edge.relay("failing", error="draining")
    origin.run("drain", "--undo")
    assert numbers(viewer.pictures_up_to(1)) == [0, 1]
    edge.relay("failing", error="it sent no frame")
    lines = set()
    until(lambda: lines.update(row.id for row in origin.actors("viewer")) or len(lines) > 2)
    assert edge.log.count("is on air") == 1
    until(lambda: publisher.send_pictures(1, key_every=1) or edge.relays()[0].state == "up")
    viewer.pictures_up_to(publisher.number - 1)


def test_made_up_names_open_few_connections_and_keep_no_stream_out(serve):
    origin = serve("--workers", 1)
    edge = serve("--workers", 1, "--origin", base(origin))
    edge.plant(0, "import fanout.relay.edge as e; e.MOST_UNANSWERED, e.EdgePuller.patience = 2, 99")

    def pulled():
        return [row.name for row in origin.actors("viewer")]

    def crowd_out(names, connections):
        for name in names:
            Viewer(edge, name)
            until(lambda name=name: f"live/{name}" in pulled())
        until(lambda: len(pulled()) == connections)

    crowd_out("abc", connections=2)
    edge.logs("waiting for too many other streams")
    publisher = Publisher(origin)
    publisher.send_pictures(1)
    viewer = Viewer(edge)
    viewer.frame()
    crowd_out("de", connections=3)
    (pull,) = (row for row in origin.actors("viewer") if row.name == "live/show")
    origin.run("kick", pull.id)
    until(lambda: pull.id not in [row.id for row in origin.actors("viewer")])
    publisher.send_pictures(1, key_every=1)
    viewer.pictures_up_to(1)


@pytest.mark.parametrize("length", [2, 3])
def test_a_loop_of_edges_is_refused_and_comes_to_rest(serve, length):
    port = free_port()
    edges = [serve("--workers", 1, "--origin", f"rtmp://127.0.0.1:{port}")]
    if length == 3:
        edges.append(serve("--workers", 1, "--origin", base(edges[0])))
    first = serve("--workers", 1, "--rtmp", f"127.0.0.1:{port}", "--origin", base(edges[-1]))
    assert_gets_nothing(first)
    first.logs("refused a client: this is a loop of edges")
    until(lambda: not any(edge.relays() for edge in (first, *edges)))


def test_a_refusal_reaches_the_viewers_behind_a_chain_of_edges(serve, write):
    origin = serve("--workers", 1, "--handlers", write(RULES))
    middle = serve("--workers", 1, "--origin", base(origin))
    edge = serve("--workers", 1, "--origin", base(middle))
    assert_gets_nothing(edge)
    edge.logs("StreamNotFound No origin has this stream")


def test_an_edge_does_not_open_up_what_its_origin_protects(serve, write):
    rules = write(RULES)
    origin = serve("--workers", 1, "--handlers", rules)
    Publisher(origin).send_pictures(1)
    trusted = ("--workers", 1, "--origin", f"{base(origin)}?token=edge")
    plain, careless = serve("--workers", 1, "--origin", base(origin)), serve(*trusted)
    assert_gets_nothing(plain, "show?token=viewer")
    plain.logs("NetStream.Play.Failed no token")
    assert_gets_nothing(careless)
    careless.logs("needs an on_play and handler_replaces_origin")
    guarded = serve(*trusted, "--handlers", rules, "--handler-replaces-origin")
    assert numbers([Viewer(guarded, "show?token=viewer").frame()]) == [0]
    assert guarded.get("/live/show.flv").status == 403
    assert "token=edge" not in careless.log + guarded.log + guarded.run("streams")


def test_an_edge_stops_when_its_origin_gains_rules_that_would_admit_the_edge(serve, write):
    origin = serve("--workers", 1, "--handlers", write("x = 1"))
    edge = serve("--origin", base(origin))
    Publisher(origin).send_pictures(1)
    viewer = Viewer(edge)
    viewer.frame()
    write("def on_play(request): assert request.address == '127.0.0.1'")
    origin.run("reload")
    edge.logs("it protects its streams")
    assert_gets_nothing(edge)
