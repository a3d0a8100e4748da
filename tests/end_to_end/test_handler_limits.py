"""A handler is charged for its own work only."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.clients import Publisher, Viewer, refusal
from tests.support.waiting import until


def test_time_in_a_stopped_process_counts_toward_no_limit(serve, write):
    handlers = write("""
        import os, signal, time
        def on_play(request):
            for _ in range(4):
                os.kill(os.getpid(), signal.SIGSTOP)
                end = time.thread_time() + 0.005
                while time.thread_time() < end: pass
    """)
    server = serve("--handlers", handlers, "--workers", 1, "--handler-timeout", 1.5)
    status = Path(f"/proc/{(worker := server.worker_pid(0))}/status")
    with ThreadPoolExecutor() as pool:
        response = pool.submit(refusal, server)
        for pause in (0.15, 0.15, 0.15, 1.6):
            until(lambda: response.done() or "stopped" in status.read_text())
            time.sleep(pause)  # the pause itself
            os.kill(worker, signal.SIGCONT)
    assert response.result() is None


def test_a_blocking_system_call_is_interrupted_before_the_worker_counts_as_hung(serve, write):
    handlers = write("import os\ndef on_play(request): os.read(os.pipe()[0], 1)")
    server = serve("--handlers", handlers, "--workers", 1, may_crash=True)
    assert refusal(server) == "the server could not check this request"
    server.logs("handlers.py:2: Interrupted: it blocked the event loop for 2 s")


def test_copying_a_large_state_is_not_charged_to_code_change_and_lets_others_run(serve, write):
    text = """
        import collections, gevent
        def on_stream_start(stream):
            shared = stream.state["first"] = stream.state["second"] = collections.deque([[1]], 3)
            stream.state["nested"] = shared, collections.Counter("aa"), {2}, bytearray(b"x")
            for number in range(200_000):
                stream.state[number] = [number, {"name": str(number)}]
                if not number % 500: gevent.sleep(0.0001)
            print("filled")
        def on_frame(stream, frame):
            state = stream.state
            assert state["first"] is state["second"] is state["nested"][0]
            print(len(state), state[199_999], state["nested"], state.get("switches"))
            return frame
    """
    flags = "--workers", 1, "--handler-timeout", 60
    server = serve("--handlers", write(text), *flags)
    publisher, viewer = Publisher(server), Viewer(server)
    server.logs("filled")
    code_change = """
        turn_count = 0
        def _count_turns():
            global turn_count
            while turn_count < 10:
                gevent.sleep(0.001)
                turn_count += 1
        gevent.spawn(_count_turns)
        def code_change(state):
            assert turn_count == 10, "the event loop did not run during the copy"
            state["switches"] = state.get("switches", 0) + 1
            return state
    """
    write(text + code_change)
    assert server.run("reload") == "handlers v2 are running\n"
    publisher.send_pictures(1)
    viewer.frame()
    nested = "(deque([[1]], maxlen=3), Counter({'a': 2}), {2}, bytearray(b'x'))"
    server.logs(f"200004 [199999, {{'name': '199999'}}] {nested} 1")
