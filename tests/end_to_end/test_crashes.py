import os
import signal

import pytest

from tests.support.clients import Publisher, Viewer, join_across, numbers
from tests.support.crowd import Crowd
from tests.support.waiting import until

CRASH = """
from actors import registry
class Poison: pass
for actor in list(registry.actors.values()):
    if {condition}:
        actor.on_receive = lambda message: 1 / 0
        actor.ref.tell(Poison())
"""


def crash(server, worker, condition):
    before = server.log.count("crashed")
    server.plant(worker, CRASH.format(condition=condition))
    until(lambda: server.log.count("crashed") > before)


@pytest.mark.parametrize("kind", ["viewer", "publisher", "stream"])
def test_a_crashed_actor_takes_down_only_its_own_connection_or_stream(serve, kind):
    server = serve("--workers", 1, may_crash=True)
    crowd, publisher, viewer = Crowd(server, 2), Publisher(server), Viewer(server)
    crash(server, 0, f"(actor.kind, actor.name) == ({kind!r}, 'live/show')")
    if kind == "viewer":
        viewer.wait_for_close()
        viewer = Viewer(server)
    else:
        publisher.wait_for_close()
        publisher = Publisher(server)
    publisher.send_pictures(2)
    assert numbers(viewer.pictures_up_to(1)) == [0, 1]
    crowd.assert_nothing_was_lost()


def test_no_viewer_notices_the_crash_of_an_actor_that_serves_them_all(serve):
    server = serve("--small-audience", 0, may_crash=True)
    publisher = Publisher(server).send_headers()
    viewers, workers = [Viewer(server) for _ in range(12)], server.children()
    for kind in ("writer", "locator", "doorman", "listener", "probe", "loader", "usher", "link"):
        for worker in (0, 1):
            publisher.send_pictures(1, key_every=1000)
            crash(server, worker, f"actor.kind == {kind!r} and actor.name != 'to m'")
    publisher.send_pictures(1, key_every=1000)
    for viewer in viewers:
        assert numbers(viewer.pictures_up_to(16)) == list(range(17))
    late = Viewer(server)
    publisher.send_pictures(1, key_every=1)
    late.pictures_up_to(17)
    assert server.children() == workers
    assert "reloaded" in server.run("reload")


def test_the_masters_actors_restart_with_what_they_knew(serve, write):
    handlers = write("def on_play(request): pass")
    server = serve("--handlers", handlers, may_crash=True)
    publisher, workers = Publisher(server), server.children()
    for name in ("directory", "reloader"):
        before = server.only(name).id
        server.plant(
            0,
            f"""
            import os
            from actors import named
            named({name!r}, os.getppid()).stop()
            """,
        )
        until(lambda: server.only(name).id != before)  # noqa: B023
    viewers = [Viewer(server) for _ in range(6)]
    publisher.send_pictures(1)
    assert numbers([viewer.frame() for viewer in viewers]) == [0] * 6
    assert "v2" in server.run("reload")
    assert "v1" in server.run("rollback")
    assert server.children() == workers


def test_a_fault_in_writing_one_stream_costs_only_its_viewers(serve):
    server = serve("--workers", 1, may_crash=True)
    crowd, publisher, viewer = Crowd(server, 2), Publisher(server), Viewer(server)
    publisher.send_pictures(1)
    viewer.frame()
    server.plant(
        0,
        """
        from actors import registry
        registry.names["writer"].channels["live/show"].step = lambda: 1 / 0
        """,
    )
    publisher.send_pictures(1)
    viewer.wait_for_close()
    server.logs("crashed on stream live/show: ZeroDivisionError")
    assert numbers(Viewer(server).pictures_up_to(1)) == [0, 1]
    crowd.assert_nothing_was_lost()


@pytest.mark.parametrize("how", ["stopped", "spinning"])
def test_a_hung_worker_is_replaced_and_viewers_on_others_carry_on(serve, how):
    server = serve("--small-audience", 0, "--hang-timeout", 3, may_crash=True)
    first = Publisher(server)
    viewer = join_across(server, lambda: Viewer(server))
    first.send_pictures(5)
    viewer.pictures_up_to(4)
    worker = server.only("stream").worker
    if how == "stopped":
        os.kill(server.worker_pid(worker), signal.SIGSTOP)
    else:
        server.plant(worker, "import gevent; gevent.spawn_later(0.1, lambda: any(iter(int, 1)))")
    first.wait_for_close()
    server.logs(f"worker {worker} is replaced: its loop is hung")
    until(lambda: server.get("/healthz").status == 200)
    second = Publisher(server)
    second.number = 10
    second.send_pictures(2)
    assert numbers(viewer.pictures_up_to(11)) == [10, 11]
