"""The real console in a real terminal."""

import re

import pytest

from tests.support.clients import Publisher, Viewer
from tests.support.crowd import Crowd
from tests.support.terminal import Terminal
from tests.support.waiting import until


@pytest.fixture
def attach(tmp_path_factory):
    terminals = []

    def attach(server, **options):
        folder = tmp_path_factory.mktemp("t")
        terminals.append(Terminal(folder, "console", "--control", server.control, **options))
        terminals[-1].shows("worker 1", "KIND")
        return terminals[-1]

    yield attach
    for terminal in terminals:
        terminal.close()


def test_ranking_views_filter_pause_help_and_quit(serve, attach):
    server = serve()
    Crowd(server, 3)
    terminal = attach(server)
    terminal.shows("3 viewers", "3 streams", "No trouble found.", "▼CPU%")
    for key, title in zip("marb", ("MAILBOX", "AGE", "MSG/S", "HOLDS"), strict=True):
        terminal.press(key)
        terminal.shows(f"▼{title}")
    terminal.press("/", "stream s1x", "BSpace", "Enter")
    terminal.shows("filter: stream s1", "live/s1", without="live/s2")
    terminal.press("Escape")
    terminal.shows("live/s2", without="filter:")
    for key, texts in [
        ("2", ["h264+aac", "1.0 s"]),
        ("3", ["RETRANS", "127.0.0.1:"]),
        ("Tab", ["└─"]),
    ]:
        terminal.press(key)
        terminal.shows(*texts)
    terminal.press("2", "Space")
    terminal.shows("paused")
    Publisher(server, "later")
    until(lambda: server.top().streams == 4)
    assert "later" not in terminal.screen()
    terminal.press("Space")
    terminal.shows("live/later", without="paused")
    terminal.press("?")
    terminal.shows("Rewind to the previous diagnosis")
    terminal.press("x")
    terminal.shows("live/later")
    terminal.press("q")
    terminal.shows("exit status 0")


def test_opening_profiling_and_kicking(serve, attach):
    server = serve()
    publishers = [Publisher(server, name) for name in ("a", "b[red]\x1b[2J")]
    terminal = attach(server, size=(120, 40))
    terminal.press("2")
    terminal.shows("live/a", r"live/b[red]\x1b[2J", "BITRATE")
    terminal.press("Down", "Enter")
    terminal.shows(r"stream live/b[red]\x1b[2J", "Stack", "Mailbox", "batcher.take =")
    terminal.shows("samples in 2 s")
    terminal.press("p")
    terminal.shows("Sampling for 2 s")
    terminal.shows("samples in 2 s")
    terminal.press("k")
    terminal.shows(r"Stop stream live/b[red]\x1b[2J")
    terminal.press("n")
    terminal.shows("samples in 2 s")
    assert len(server.actors("publisher")) == 2
    terminal.press("Escape")
    terminal.shows("BITRATE")
    terminal.press("k")
    terminal.shows("Stop stream live/b")
    terminal.press("1")
    terminal.shows("may not publish for 60 s")
    publishers[1].wait_for_close()
    assert server.only("publisher").name == "live/a"
    terminal.press("Up", "Enter")
    terminal.shows("stream live/a", "Stack")
    terminal.press(*["Enter"] * 5, "C-c")  # as key repeat does, over a slow link
    terminal.shows("exit status 0", without="Traceback")


def test_an_operator_who_comes_late_rewinds_to_the_incident(serve, attach):
    server = serve()
    crowd = Crowd(server, 1)
    until(lambda: server.top().throughput)
    crowd.withheld.add(0)
    until(lambda: "sends late" in server.run("top", "--ago", 1))
    crowd.withheld.clear()
    until(lambda: not server.top().diagnoses)
    terminal = attach(server)
    terminal.shows("No trouble found.")
    terminal.press("d")
    then = re.search(r"\d\d:\d\d:\d\d,", terminal.shows("live/s0 sends late", " ago"))[0]
    terminal.press("Left")
    terminal.shows(" ago", without=then)
    terminal.press("Right")
    terminal.shows(then)
    terminal.press("[")
    terminal.shows("No trouble found.", " ago")
    terminal.press("Escape")
    terminal.shows("No trouble found.", without=" ago")


def test_the_console_reconnects_after_a_restart(serve, attach):
    server = serve()
    terminal = attach(server)
    server.stop()
    terminal.shows("Reconnecting")
    Viewer(serve(control=server.control))
    terminal.shows("1 viewer", without="Reconnecting")
    terminal.press("C-c")
    terminal.shows("exit status 0")


def test_reload_and_rollback_keys(serve, attach, tmp_path):
    (handlers := tmp_path / "handlers.py").write_text("def on_frame(stream, frame): return frame")
    server = serve("--handlers", handlers, may_crash=True)
    Crowd(server, 1)
    terminal = attach(server)
    terminal.shows("handlers  v1: 0 errors", "CODE")
    terminal.press("R", "y")
    terminal.shows("handlers v2 are running", "before it v1: 0 errors")
    terminal.press("B", "n", "B", "y")
    terminal.shows("v2 was rolled back.")
    handlers.write_text("oops(")
    terminal.press("R", "y")
    terminal.shows("SyntaxError")
