"""What each hook is given, what it can do, and what happens when it misbehaves."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.clients import Client, Publisher, Viewer, join_across, numbers, refusal
from tests.support.programs import fanout
from tests.support.waiting import until


def printed(server):
    return [json.loads(line) for line in re.findall(r"INFO (\[.*)", server.log)]


def test_requests_are_described_and_can_be_renamed(serve, write):
    handlers = write("""
        import json
        def on_publish(request):
            print(json.dumps([request.name, request.query, request.address, request.protocol]))
            request.name = "live/inner"
        def on_play(request):
            request.name = request.name.replace("outer", "inner")
    """)
    server = serve("--handlers", handlers)
    Publisher(server, "show?user=a%20b").send_pictures(1)
    assert numbers([Viewer(server, "outer").frame()]) == [0]
    assert until(lambda: printed(server)) == [["live/show", {"user": "a b"}, "127.0.0.1", "rtmp"]]


def test_a_handler_that_fails_in_any_way_refuses_that_client_alone(serve, write):
    handlers = write("""
        import sys, time
        from fanout import Reject
        def on_play(request):
            match request.name.removeprefix("live/"):
                case "reject": raise Reject("members only")
                case "raise": raise ValueError("a detail")
                case "exit": sys.exit(3)
                case "false": return False
                case "rename": request.name = 7
                case "wait": time.sleep(60)
                case "loop":
                    while True:
                        try: pass
                        except Exception: pass
    """)
    server = serve("--handlers", handlers, "--handler-timeout", 2, may_crash=True)
    pids = server.children().keys()
    assert refusal(server, "reject") == "members only"
    for name in ("raise", "exit", "false", "rename", "wait", "loop"):
        assert refusal(server, name) == "the server could not check this request"
    assert refusal(server, "fine") is None
    until(lambda: "Interrupted: it ran for 0.25 s without a break" in server.log)
    server.logs("handlers.py:6: ValueError: a detail")
    server.logs("handlers.py:10: Interrupted: it took more than 2 s")
    assert server.children().keys() == pids


def test_a_handler_is_not_blamed_for_a_pause_of_the_whole_worker(serve, write):
    handlers = write("import os, signal\ndef on_play(_): os.kill(os.getpid(), signal.SIGSTOP)")
    server = serve("--handlers", handlers, "--workers", 1)
    status = Path(f"/proc/{(worker := server.worker_pid(0))}/status")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(refusal, server, "show")
        until(lambda: "stopped" in status.read_text())
        time.sleep(0.4)  # the pause itself
        os.kill(worker, signal.SIGCONT)
    assert answer.result() is None


def test_a_waiting_handler_holds_up_nobody_else(serve, write):
    handlers = write("import time\ndef on_play(request): time.sleep(int(request.query['wait']))")
    server = serve("--handlers", handlers, "--workers", 1, "--handler-timeout", 60)
    Client(server).call("play", "show?wait=50")
    until(lambda: "on_play (handlers.py:2)" in server.run("inspect", server.only("connection").id))
    assert refusal(server, "show?wait=0") is None


@pytest.mark.parametrize(
    ("flags", "level"), [([], "error"), (["--handler-replaces-keys"], "status")]
)
def test_on_publish_bypasses_the_key_only_when_the_config_says_so(serve, write, flags, level):
    server = serve("--handlers", write("def on_publish(request): pass"), "--require-key", *flags)
    assert Publisher(server).answer["level"] == level
    write("")
    server.run("reload")
    assert Publisher(server, "other").answer["level"] == "error"


def test_on_frame_drops_and_changes_frames_and_a_failure_drops_that_frame(serve, write):
    handlers = write("""
        def on_frame(stream, frame):
            count = stream.state["count"] = stream.state.get("count", 0) + 1
            assert (stream.name, frame.kind, frame.codec) == ("live/show", "video", "h264")
            if frame.is_key: frame.data += b"!"
            if count == 2: return None
            if count == 3: raise SystemExit
            if count == 4: return "nonsense"
            while count == 5: pass
            return frame
    """)
    server = serve("--handlers", handlers, may_crash=True)
    publisher, viewer = Publisher(server).send_headers(), Viewer(server)
    publisher.send_pictures(6)
    assert viewer.next(9).body == wire.AVC_HEADER
    pictures = viewer.pictures_up_to(5)
    assert [(picture.time, picture.body) for picture in pictures] == [
        (0, wire.video(0, key=True) + b"!"),
        (200, wire.video(5)),
    ]
    assert "v1: CPU" in (details := server.run("inspect", "live/show"))
    assert "3 errors" in details


def test_a_stream_starts_and_stops_once_and_a_viewer_stops_once_however_it_moves(serve, write):
    handlers = write("""
        import json
        def say(*facts): print(json.dumps(facts))
        def on_stream_start(stream): stream.state["frames"] = 0; say("start", stream.name)
        def on_frame(stream, frame): stream.state["frames"] += 1; return frame
        def on_stream_stop(stream): say("stop", stream.state["frames"])
        def on_viewer_stop(viewer): say("left", viewer.name, viewer.query, viewer.seconds > 0)
    """)
    server = serve("--handlers", handlers, "--grace", 2)
    viewer = Viewer(server, "show?id=7")
    for _ in range(2):
        (publisher := Publisher(server)).send_pictures(3)
        viewer.pictures_up_to(2)
        server.move_across(server.only("viewer"))
        publisher.close()
    viewer.close()
    expected = [["start", "live/show"], ["left", "live/show", {"id": "7"}, True], ["stop", 6]]
    until(lambda: printed(server) == expected)
    Publisher(server, "last").sync()
    server.process.terminate()
    server.process.wait(20)
    assert printed(server)[3:] == [["start", "live/last"], ["stop", 0]]


def test_on_viewer_slow_can_close_it(serve, write):
    handlers = write("def on_viewer_slow(viewer): viewer.close()")
    server = serve("--handlers", handlers, "--max-lag", 0.5)
    publisher = Publisher(server)
    Viewer(server, receive_buffer=4096)
    server.only("viewer")
    publisher.send_pictures(50, size=20_000)
    until(lambda: "on_viewer_slow said so" in server.log)
    until(lambda: not server.actors("viewer"))


def test_a_worker_whose_handler_cannot_be_interrupted_is_replaced(serve, write):
    handlers = write("""
        import itertools
        def on_frame(stream, frame):
            if frame.time == 40: sum(itertools.repeat(0))
            return frame
    """)
    flags = ("--handlers", handlers, "--hang-timeout", 3, "--small-audience", 0)
    server = serve(*flags, may_crash=True)
    publisher = Publisher(server)
    viewer = join_across(server, lambda: Viewer(server))
    publisher.send_pictures(2)
    publisher.wait_for_close()
    until(lambda: "cannot be interrupted in on_frame (handlers.py:3)" in server.log)
    until(lambda: server.get("/healthz").status == 200)
    second = Publisher(server)
    second.number = 10
    second.send_pictures(1)
    viewer.pictures_up_to(10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("def f(:", "handlers.py:1: SyntaxError"), ("\nx = 1\n1/0", "handlers.py:2: Zero")],
)
def test_the_server_does_not_start_on_broken_handlers(write, text, cause):
    result = fanout(
        "serve", "--rtmp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--handlers", write(text)
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr


def test_logging_and_subprocesses_behave_as_they_do_anywhere(serve, write):
    handlers = write("""
        import logging, subprocess
        def on_play(request):
            logging.info("a mistake", request.name)
            try: {}["absent"]
            except KeyError: logging.exception("the lookup failed")
            assert subprocess.check_output(["cat"]) == b""
            child = subprocess.Popen(["sleep", "60"])
            child.terminate()
            child.wait()
    """)
    server = serve("--handlers", handlers, "--handler-compute-limit", 5000, may_crash=True)
    assert refusal(server) is None
    until(lambda: "the lookup failed: KeyError: 'absent'" in server.log)


def test_reject_works_in_a_file_that_lies_beside_fanouts_own_source(serve, write, tmp_path):
    (tmp_path / "fanout").symlink_to(Path(__file__).parents[2] / "fanout")
    handlers = write("from fanout import Reject\ndef on_play(request): raise Reject('no')")
    assert refusal(serve("--handlers", handlers)) == "no"


def test_a_kick_reaches_a_client_that_waits_in_a_handler(serve, write):
    handlers = write("import time\ndef on_play(request): time.sleep(50)")
    server = serve("--handlers", handlers, "--handler-timeout", 60)
    (client := Client(server)).call("play", "show")
    until(lambda: "on_play" in server.run("inspect", server.only("connection").id))
    server.run("kick", server.only("connection").id)
    client.wait_for_close()


def test_a_worker_saturated_by_short_lived_connections_says_so(serve, write):
    handlers = write("""
        import time
        from fanout import Reject
        def on_play(request):
            end = time.thread_time() + 0.1
            while time.thread_time() < end: pass
            raise Reject
    """)
    server = serve("--handlers", handlers, "--workers", 1, "--handler-compute-limit", 5000)

    def after_more_clients():
        clients = [Client(server) for _ in range(3)]
        for client in clients:
            client.call("play", "show")
        for client in clients:
            client.status(), client.close()
        return "".join(found.text for found in server.top(limit=0).diagnoses)

    until(lambda: re.search(r"saturated.* (connections|take the rest)", after_more_clients()), 30)
