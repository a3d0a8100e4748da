import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.support.clients import Publisher, Viewer, numbers, refusal
from tests.support.crowd import Crowd
from tests.support.programs import fanout
from tests.support.waiting import until

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
SAYING = "from fanout import Reject\ndef on_play(request): raise Reject({})\n"


def said(server):
    """What on_play says, asked often enough to reach both workers."""
    return {refusal(server) for _ in range(12)}


@pytest.mark.alone
def test_the_tutorial_find_the_bottleneck_and_fix_it_with_nobody_noticing(serve, write):
    slow, fixed = re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)
    server = serve("--handlers", write(fixed))
    crowd = Crowd(server, 50, frames_per_second=35)
    write(slow)
    server.run("reload")
    named = "Stream live/s7 cannot keep up in inspect_picture (handlers.py:"
    until(lambda: any(named in found.text for found in server.top().diagnoses), 30)
    for sort in ("mailbox", "cpu"):
        first = json.loads(server.run("top", "--sort", sort, "--json"))["actors"][0]
        assert (first["kind"], first["name"], first["version"]) == ("stream", "live/s7", 2)
    assert "inspect_picture (handlers.py:" in server.run("profile", "live/s7", "--seconds", 0.5)
    write(fixed)
    assert server.run("reload") == "handlers v3 are running\n"
    until(lambda: server.top(filter="stream live/s7").actors[0].mailbox == 0)
    until(lambda: not server.top().diagnoses, 30)
    assert re.search(r"now +v3: CPU.*\nbefore +v2: CPU", server.run("inspect", "live/s7"))
    crowd.assert_nothing_was_lost()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1\ndef on_play(request:\n", "handlers.py:2: SyntaxError"),
        ("x = 1\nreturn x", "handlers.py:2: SyntaxError"),
        ("x = 1\nimport nonesuch", "handlers.py:2: ModuleNotFoundError"),
        ("import helper", "helper.py:2: KeyError"),
        (
            "x = 1\ndef on_paly(request): pass",
            "handlers.py:2: there is no hook called on_paly: did",
        ),
        ("def codechange(state): pass", "did you mean code_change"),
        ("import functools\non_paly = functools.partial(print)", "did you mean on_play"),
        ("import os\nos._exit(1)", "a worker died while"),
        ("def on_frame(frame): pass", "def on_frame(stream, frame)"),
        ("async def on_play(request): pass", "must be a plain function"),
        ("while True: pass", "handlers.py:1: Interrupted"),
        ("raise SystemExit", "handlers.py:1: SystemExit"),
        ("def code_change(state):\n    return state['gone']", "handlers.py:2: KeyError: 'gone'"),
        ("def code_change(state): pass", "must return the state"),
        ("import sys\nassert sys.argv[1] == '0'", "handlers.py:2: AssertionError"),
    ],
)
def test_a_broken_version_changes_nothing_and_is_placed(serve, write, text, cause):
    write("x = {}\nx['missing']", "helper.py")
    server = serve("--handlers", write(SAYING.format("'old'")), may_crash=True)
    Publisher(server).sync()
    write(text)
    result = fanout("reload", "--control", server.control)
    assert result.returncode == 1
    assert cause in result.stderr
    assert said(server) == {"old"}


def test_imported_modules_reload_and_a_new_worker_gets_the_running_version(serve, write):
    write("from .words import WORD", "rules/__init__.py")
    write("WORD = 'one'", "rules/words.py")
    handlers = write("""
        from fanout import Reject
        def on_play(request):
            import rules.words
            raise Reject(rules.WORD)
    """)
    server = serve("--handlers", handlers, may_crash=True)
    write("WORD = 'two'", "rules/words.py")
    assert said(server) == {"one"}
    server.run("reload")
    write("WORD = 'only on disk'", "rules/words.py")
    killed = server.worker_pid(0)
    os.kill(killed, signal.SIGKILL)
    until(lambda: killed not in server.children() and len(server.actors("writer")) == 2)
    assert said(server) == {"two"}
    assert server.run("rollback") == "handlers v1 are running; v2 was rolled back\n"
    assert said(server) == {"one"}
    assert "no earlier version" in fanout("rollback", "--control", server.control).stderr


def test_state_passes_through_code_change_and_survives_one_that_fails(serve, write):
    stamping = """
        def on_frame(stream, frame):
            stream.state["n"] = stream.state.get("n", 0) + 1
            frame.data += b" %d" % stream.state["n"]
            return frame
    """
    server = serve("--handlers", write(stamping), may_crash=True)
    publisher, viewer = Publisher(server), Viewer(server)

    def stamp():
        publisher.send_pictures(1)
        return int(viewer.frame().body.split()[-1])

    assert stamp() == 1
    write(stamping + '\n        def code_change(state): return {"n": state["n"] * 100}')
    server.run("reload")
    assert stamp() == 101
    fails_after_its_rehearsal = """
        outcomes = [0, 1]
        def code_change(state):
            state["n"] = -5
            return 1 / outcomes.pop() and state
    """
    write(stamping + fails_after_its_rehearsal)
    server.run("reload")
    assert stamp() == 102
    until(lambda: "code_change of version 3 failed" in server.log)


def test_a_hook_that_mostly_fails_is_rolled_back_and_one_that_rejects_is_not(serve, write):
    server = serve("--handlers", write(""), may_crash=True)
    crowd = Crowd(server, 2)
    write(SAYING.format("'no'"))
    server.run("reload")
    assert said(server) == {"no"}
    until(lambda: server.top().handlers[-1].calls == {"on_play": 12})
    assert server.top().handlers[-1].note == ""
    write("def on_stream_start(stream): stream.nonesuch")
    assert "there is no on_play any more" in server.run("reload")
    for number in range(3):
        Publisher(server, f"new{number}")
    server.logs("on_stream_start of v3 failed in 3 of 3 calls and was rolled back to v2")
    assert "on_stream_start of v3 failed in" in server.run("top")
    crowd.assert_nothing_was_lost()


def test_sighup_and_watch_reload_too(serve, write):
    handlers = write(SAYING.format("'one'"))
    signalled, watching = serve("--handlers", handlers), serve("--handlers", handlers, "--watch")
    write("WORD = 'two'", "words.py")
    write("import words\n" + SAYING.format("words.WORD"))
    until(lambda: said(watching) == {"two"})
    write("WORD = 'three'", "words.py")
    until(lambda: said(watching) == {"three"})
    kept = handlers.read_text()
    handlers.write_text("")  # as a shell does first for `generate > handlers.py`
    until(lambda: watching.top().time > handlers.stat().st_mtime + 1.5)
    assert said(watching) == {"three"}
    handlers.write_text(kept)
    assert said(signalled) == {"one"}
    os.killpg(signalled.process.pid, signal.SIGHUP)
    until(lambda: said(signalled) == {"three"})


def test_settings_change_live_or_are_named(serve, write):
    server = serve("--config", write("", "fanout.toml"), may_crash=True)
    publisher, viewer = Publisher(server), Viewer(server)
    publisher.send_pictures(1)
    assert numbers([viewer.frame()]) == [0]
    write('demo = true\ngrace = 0\n[keys]\n"live/new" = "opensesame"', "fanout.toml")
    assert "changed: grace, keys; NOT changed until a restart: demo" in server.run("reload")
    assert Publisher(server, "new").answer["level"] == "error"
    assert Publisher(server, "new?key=opensesame").answer["level"] == "status"
    publisher.send_pictures(1)
    assert numbers([viewer.frame()]) == [1]
    write("grase = 5", "fanout.toml")
    assert "did you mean grace" in fanout("reload", "--control", server.control).stderr
    assert Publisher(server, "open").answer["level"] == "error"


def test_old_versions_are_freed_and_what_they_left_running_still_works(serve, write):
    handlers = write("""
        import logging
        class Ballast: pass
        BALLAST, QUIET = Ballast(), "nothing"
        def on_frame(stream, frame): return frame
        if not logging.getLogger("fanout").filters:
            logging.getLogger("fanout").addFilter(lambda record: QUIET not in record.msg)
    """)
    server = serve("--handlers", handlers, "--workers", 1)
    Crowd(server, 2)
    for _ in range(4):
        server.run("reload")
    count = "import gc; sum(type(found).__name__ == 'Ballast' for found in gc.get_objects())"
    until(lambda: server.run("shell", input=count) == "1\n")  # the first predates gc.freeze
    assert Publisher(server).answer["level"] == "status"
