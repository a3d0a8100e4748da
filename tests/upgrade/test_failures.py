"""New code that fails at any point costs nobody anything."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fanout.control.reports import Draining, Upgraded
from fanout.control.requests import Drain, Upgrade
from fanout.errors import UserError
from loadgen.usage import family
from tests.support.clients import Publisher, Viewer
from tests.support.crowd import Crowd
from tests.support.waiting import until

DIE = "__import__('os').kill(__import__('os').getpid(), 9); "
HALFWAY = "self._unpack(parcel)"
OPENING, SETTLED = "order.senders, self._rest", "settle(SETTLE_TIMEOUT)"
WORKER = "self._context.gate.worker"
LEAVE_EARLY = f"""
        peers = set(registry.links)
        if not {WORKER}: named("supervisor").stop(block=False)
        while {WORKER} and set(registry.links) <= peers: __import__("time").sleep(0.02)"""
LAST_STEP = "predecessor.send(state.Progress())\n    go"
FAULTS = [
    ("fanout/delivery/writer.py", "SWEEP_EVERY = 0.5", "1 / 0", "writer.py.*ZeroDivisionError"),
    ("fanout/upgrade/state.py", "VERSION = ", "VERSION = 99", "state of version 99"),
    ("fanout/master/main.py", "logs.write_to(", "raise KeyError('early'); (", "KeyError.*early"),
    ("fanout/worker/heir.py", HALFWAY, f"{HALFWAY}; {DIE}", "link to process|has stopped"),
    ("fanout/worker/heir.py", OPENING, f"{OPENING}; {{0: 0}}[{WORKER}]", "KeyError: 1"),
    ("fanout/worker/heir.py", SETTLED, SETTLED + LEAVE_EARLY, "died while it waited"),
    ("fanout/upgrade/state.py", "    is_borrowing: bool", "    is_borrowing: str", "is_borrowing"),
    ("fanout/master/taking.py", LAST_STEP, DIE + LAST_STEP, "died while .* taking over"),
    (
        "fanout/master/taking.py",
        LAST_STEP,
        f"__import__('time').sleep(60); {LAST_STEP}",
        "spent over 4 s taking over",
    ),
]


def test_each_failure_is_named_and_leaves_the_old_code_serving(install, serve, write):
    handlers = write("def on_stream_stop(stream): open(__file__ + '.stopped', 'w').close()")
    server = serve("--hang-timeout", 2, "--handlers", handlers, may_crash=True)
    crowd, processes = Crowd(server, 6), family(server.process.pid)
    for path, old, new, cause in FAULTS:
        install(path, old, new)
        with pytest.raises(UserError, match=f"({cause}).*the old code keeps serving"):
            server.ask(Upgrade(2 if WORKER in new else 1), Upgraded, 60)
        until(lambda: family(server.process.pid) == processes)
        install(path, old, old)
    assert "upgraded" in server.run("upgrade")
    crowd.assert_nothing_was_lost()
    assert not handlers.with_suffix(".py.stopped").exists()


def test_state_that_cannot_be_handed_over_is_named(serve, write):
    handlers = write("def on_stream_start(stream): stream.state['f'] = lambda: 1")
    server = serve("--handlers", handlers, may_crash=True)
    publisher, viewer = Publisher(server), Viewer(server)
    with pytest.raises(UserError, match="state of live/show is not plain data"):
        server.ask(Upgrade(), Upgraded, 60)
    publisher.send_pictures(1)
    assert viewer.frame()


def test_a_late_failure_costs_a_worker_and_a_stopping_server_is_not_upgraded(install, serve):
    # Masters that are slow to stop, as while they complete recordings.
    install("fanout/master/main.py", "stop_after_recordings, server)", "lambda: None)")
    server = serve("--workers", 1, may_crash=True)
    install("fanout/worker/heir.py", "self._open_doors()", "1 / 0")
    server.ask(Upgrade(), Upgraded, 60)
    assert server.get("/healthz").status == 200
    until(lambda: len(server.masters()) == 1)
    server.process.terminate()
    with pytest.raises(UserError, match="died while the new code was starting"):
        server.ask(Upgrade(), Upgraded, 60)
    server.process.kill()


def test_an_order_that_the_handover_would_lose_is_refused(install, serve, tmp_path):
    server, mark = serve("--workers", 1), tmp_path / "frozen"
    wait = f"(m := __import__('pathlib').Path({str(mark)!r})).touch()\n    while m.exists(): pass"
    install("fanout/master/taking.py", LAST_STEP, f"{wait}\n    {LAST_STEP}")
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(server.ask, Upgrade(), Upgraded, 60)
        until(mark.exists, 60)
        with pytest.raises(UserError, match="an upgrade is under way"):
            server.ask(Drain("begin"), Draining)
        mark.unlink()
    assert upgrade.result().workers == 1
