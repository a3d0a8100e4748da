"""The commands for scripts, the admin listener and the logs."""

import json
import re
import socket
import time

import pytest

from fanout.control.reports import Supervision, ViewerRow
from fanout.control.requests import Tree, Viewers
from tests.support.clients import Publisher, Viewer, refusal
from tests.support.crowd import Crowd
from tests.support.programs import fanout
from tests.support.waiting import until

NASTY = '[red]"x\x1b[2J\x9b\n'
SHOWN = r'live/[red]"x\x1b[2J\x9b\nz'


@pytest.mark.parametrize(
    "command", ["console", "top", "streams", "inspect 0.1", "kick 0.1", "shell"]
)
def test_with_no_server_the_message_says_how_to_start_one(command):
    result = fanout(*command.split())
    assert result.returncode == 1
    assert result.stderr == "fanout: no server is running: start one with `fanout serve`\n"


def test_one_server_is_found_and_two_need_a_choice(serve):
    serve(control="")
    assert "writer" in fanout("top", "--filter", "writer").stdout
    serve(control="")
    assert "several servers are running: pass --control" in fanout("top").stderr


def test_streams_and_viewers_are_described(serve):
    server = serve()
    Crowd(server, 1).sizes[0] = 2000

    expected = {
        "name": "live/s0",
        "video": "h264",
        "audio": "aac",
        "viewers": 1,
        "key_frame_interval": 1,
        "frame_rate": pytest.approx(25, rel=0.2),
        "bitrate": pytest.approx(8 * 25 * 2047, rel=0.2),
    }

    def settled():
        """The rates are means, which one late read can skew at first."""
        [row] = json.loads(server.run("streams", "--json"))["streams"]
        return {name: row[name] for name in expected} == expected and row

    row = until(settled)
    [viewer] = server.ask(Viewers(), list[ViewerRow])
    assert (viewer.stream, viewer.lag, viewer.skips) == ("live/s0", 0, 0)
    assert 0 < viewer.round_trip < 1
    writer = next(other for other in server.actors("writer") if other.worker == row["worker"])
    assert re.search(r"CPU by stream\n +[\d.]+%  live/s0", server.run("inspect", writer.id))


def test_a_streams_name_stays_text_and_its_key_hidden(serve, tmp_path):
    server = serve("--require-key")
    # The refused client has to stay until it has been inspected.
    server.plant_everywhere("import fanout.connection.connection as c; c.FAREWELL_TIMEOUT = 120")
    key = server.run("key", f"live/{NASTY}z").split("key=")[1].strip()
    Publisher(server, f"{NASTY}z", app=f"live?key={key}").send_pictures(1)
    Publisher(server, "pasted-secret", app="pasted-secret")
    assert SHOWN in server.run("streams")
    assert SHOWN in server.run("top", "--limit", 0)
    printed = [server.run("streams", "--json"), server.run("top", "--json", "--limit", 0)]
    for kind in ("publisher", "stream", "connection", "keeper", "worker"):
        printed += [server.run("inspect", row.id) for row in server.actors(kind)[:1]]
    for text in [*printed, server.log]:
        assert not re.search(f"[\x1b\x9b]|{key}|pasted-secret", text)


def test_a_kicked_viewer_can_be_blocked_for_a_while(serve):
    server = serve()
    viewer = Viewer(server)
    said = server.run("kick", server.only("viewer").id, "--block", 3)
    assert "127.0.0.1 may not play for 3 s" in said
    viewer.wait_for_close()

    assert all("blocked" in refusal(server) for _ in range(8))
    until(lambda: refusal(server) is None)


def test_a_stopped_stream_ends_for_everyone_and_can_be_blocked(serve):
    server = serve()
    publisher, viewer = Publisher(server), Viewer(server)
    publisher.send_pictures(1)
    viewer.frame()
    server.run("kick", "live/show", "--block", 60)
    publisher.wait_for_close()
    assert viewer.status()["code"] == "NetStream.Play.UnpublishNotify"
    assert "blocked" in Publisher(server).answer["description"]
    assert Publisher(server, "other").answer["level"] == "status"


@pytest.mark.parametrize(
    ("id", "cause"),
    [
        ("0.9999", "no such actor"),
        ("7.1", "no worker 7"),
        ("x", "neither"),
        (None, "only clients"),
    ],
)
def test_kicking_the_wrong_thing_names_the_cause(serve, id, cause):
    server = serve()
    result = fanout("kick", id or server.only("directory").id, "--control", server.control)
    assert result.returncode == 1
    assert cause in result.stderr


def test_the_shell_runs_inside_the_worker_and_cannot_hang_or_end_it(serve):
    server = serve()
    lines = "import os\ndef f():\n    return os.getpid()\n\nwhile True: pass\n\n"
    lines += "raise SystemExit\n1/0\nf()"
    printed = server.run("shell", "--worker", 1, input=lines)
    assert "Interrupted: it ran for 1 s without a break" in printed
    assert "ZeroDivisionError" in printed
    assert printed.endswith(f"\n{server.worker_pid(1)}\n")
    until(lambda: not server.actors("examiner"))


def test_a_crash_shows_in_the_tree_and_as_one_log_line_without_keys(serve):
    server = serve("--log-format", "json", may_crash=True)
    server.plant(
        0,
        """
        from fanout.feed.locator import Find, Locator
        Locator._look_up = lambda *_: int("rtmp://host/live?key=hunter2")
        named("locator").tell(Find("x"))
        """,
    )
    tree = until(lambda: (tree := server.ask(Tree(), Supervision)).crashes and tree)
    assert "locator" in tree.crashes[0].summary
    assert "supervisor worker 0, 1 restart" in [branch.title for branch in tree.trees]
    server.logs("crashed")
    [event] = [json.loads(line) for line in server.log.splitlines() if "crashed" in line]
    assert "crashed on Find: ValueError" in event["message"]
    assert "planted.py:3" in event["stack"]
    assert "hunter2" not in f"{server.log}{tree}"


def test_repeated_warnings_are_summed_up(serve):
    server = serve()
    for _ in range(200):
        with socket.create_connection(("127.0.0.1", server.port)) as browser:
            browser.sendall(b"GET /")
            browser.recv(1)

    def lines():
        return [line for line in server.log.splitlines() if "speaks RTMP" in line]

    def counted():
        return sum(int((re.findall(r"\((\d+) more", line) or [1])[0]) for line in lines())

    until(lambda: counted() == 200)
    assert len(lines()) < 20


def test_a_client_that_never_reads_its_answers_holds_up_nobody(serve):
    server = serve()
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.connect(server.control)
        frozen.sendall(b'{"ask":"top"}\n' * 2000)

        def oldest_session():
            return min((row.id for row in server.actors("control")), key=lambda id: int(id[2:]))

        until(lambda: "Waiting" in server.run("inspect", oldest_session()))
        until(
            lambda: all(row.messages < 30 for row in server.actors("probe")),
            sleep=lambda _: time.sleep(0.3),  # the probes count these questions too
        )


def test_the_admin_listener_totals_the_workers(serve):
    server = serve("--admin", "127.0.0.1:0", "--small-audience", 0)
    Publisher(server, f"{NASTY}z").send_pictures(1, size=1000)
    for _ in range(20):
        Viewer(server, f"{NASTY}z").frame()

    def complete():
        samples = server.metrics()
        totals = (samples[name].value for name in ("fanout_viewers", "fanout_stream_viewers"))
        return set(totals) == {20} and samples

    samples = until(complete)
    assert samples["fanout_stream_viewers"].labels == {"stream": f"live/{NASTY}z"}
    assert 20_000 < samples["fanout_sent_bytes_total"].value < 30_000
    assert [row["viewers"] for row in json.loads(server.admin("/streams"))["streams"]] == [20]
