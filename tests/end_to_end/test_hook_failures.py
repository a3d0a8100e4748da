"""No automatic reaction to a failing hook admits a client or passes a frame that it should not."""

import os
import signal
import textwrap

from tests.support import wire
from tests.support.clients import Client, Publisher, Viewer, refusal
from tests.support.waiting import until

UNCHECKED = "the server could not check this request"
ACCESS_HOOKS = """
    import itertools
    from fanout import Reject
    used_tokens = set()
    def on_play(request):
        if (token := request.query.get("token")) is None or token in used_tokens:
            raise Reject("no valid token")
        used_tokens.add(token)
    def on_publish(request):
        if "token" not in request.query: raise Reject("no valid token")
"""


def reload_handlers(server, write, *parts):
    write("\n".join(map(textwrap.dedent, parts)))
    server.run("reload")


def wait_for_note(server, *hooks):
    """Waits until the running version's note, which the console shows, names all `hooks`."""
    until(lambda: all(hook in server.top().handlers[-1].note for hook in hooks))
    return server.top().handlers[-1].note


def wait_for_new_worker(server, old_pid):
    until(lambda: old_pid not in server.children() and server.actors("writer"), 30)


def test_failing_access_hooks_and_on_frame_fail_closed_and_are_not_rolled_back(serve, write):
    permissive = "def on_publish(request): pass\ndef on_frame(stream, frame): return frame"
    flags = "--workers", 1, "--require-key", "--handler-replaces-keys"
    server = serve("--handlers", write(permissive), *flags, may_crash=True)
    publisher, viewer = Publisher(server), Viewer(server)
    strict = """
        def on_play(request): request.query["token"]
        def on_publish(request): request.query["token"]
        def on_frame(stream, frame):
            assert frame.time >= 400
            frame.data = frame.data[:5] + b"redacted"
            return frame
    """
    reload_handlers(server, write, strict)

    def cause_failures():
        for _ in range(3):
            assert refusal(server) == UNCHECKED
            assert Publisher(server, "other").answer.get("description") == UNCHECKED
        publisher.send_pictures(5)

    cause_failures()
    note = wait_for_note(server, "on_play", "on_publish", "on_frame")
    cause_failures()
    publisher.send_pictures(1)
    assert viewer.frame().body == wire.video(10, key=True)[:5] + b"redacted"
    assert "on_play of v2 failed in 3 of 3 calls and is not rolled back" in note
    server.logs("frames are dropped whenever it fails")
    assert server.run("rollback").startswith("handlers v1 are running; v2 was rolled back")
    assert refusal(server) is None


def test_only_the_failing_hook_is_rolled_back_also_in_new_workers(serve, write):
    old = "def on_stream_start(stream): print('v1 started', stream.name)"
    server = serve("--handlers", write(old), "--workers", 1, may_crash=True)
    reload_handlers(server, write, ACCESS_HOOKS, "def on_stream_start(stream): 1 / 0")
    assert refusal(server, "show?token=a") is None
    for number in range(3):
        Publisher(server, f"s{number}?token=a")
    note = wait_for_note(server, "on_stream_start")

    def assert_hooks(name):
        assert refusal(server) == "no valid token"
        assert Publisher(server, name).answer["description"] == "no valid token"
        Publisher(server, f"{name}?token=a")
        server.logs(f"v1 started live/{name}")

    assert_hooks("same_worker")
    assert "was rolled back to v1 automatically" in note
    assert refusal(server, "show?token=a") == "no valid token"  # module variables have stayed
    os.kill(old_pid := server.worker_pid(0), signal.SIGKILL)
    wait_for_new_worker(server, old_pid)
    assert_hooks("replaced_worker")
    server.run("upgrade")
    assert_hooks("upgraded_worker")


def test_hooks_that_hang_a_worker_are_disabled_and_fail_closed(serve, write):
    server = serve("--handlers", write(""), "--workers", 1, "--hang-timeout", 1, may_crash=True)
    hanging = "def on_frame(stream, frame): sum(itertools.repeat(0))"
    reload_handlers(server, write, ACCESS_HOOKS, hanging)
    old_pid = server.worker_pid(0)
    Publisher(server, "show?token=a").send_pictures(1)
    wait_for_new_worker(server, old_pid)
    assert refusal(server) == "no valid token"
    assert "on_frame of v2 hung a worker and is disabled" in wait_for_note(server, "on_frame")
    publisher, viewer = Publisher(server, "show?token=a"), Viewer(server, "show?token=b")
    publisher.send_pictures(10)
    publisher.sync()
    server.settle()
    reload_handlers(server, write, "import itertools", "def on_play(_): sum(itertools.repeat(0))")
    publisher.send_pictures(1)
    assert wire.number_of(viewer.frame().body) == 10
    old_pid = server.worker_pid(0)
    Client(server).call("play", "show")
    wait_for_new_worker(server, old_pid)
    assert refusal(server) == UNCHECKED


def test_on_stream_start_is_not_rolled_back_under_an_on_frame_that_reads_its_state(serve, write):
    old = "def on_stream_start(stream): stream.state['is_public'] = True"
    server = serve("--handlers", write(old), "--workers", 1, may_crash=True)
    new = """
        def on_stream_start(stream): stream.state["is_public"] = 1 / 0
        def on_frame(stream, frame):
            return frame if stream.state.get("is_public") or frame.time == 400 else None
    """
    reload_handlers(server, write, new)
    for number in range(3):
        Publisher(server, f"s{number}")
    note = wait_for_note(server, "on_stream_start")
    publisher, viewer = Publisher(server), Viewer(server)
    publisher.send_pictures(11)
    assert wire.number_of(viewer.frame().body) == 10
    assert note.endswith("is not rolled back, since that could weaken on_frame")
