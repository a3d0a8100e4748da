"""Each trouble is planted among 50 healthy streams, and the server has to name it."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from fanout.control.reports import Moment
from fanout.control.requests import History
from tests.support.clients import Viewer
from tests.support.crowd import Crowd
from tests.support.waiting import until

pytestmark = pytest.mark.alone
IN_EVERY_FRAME = """
    import time
    from gevent.monkey import get_original
    from fanout.stream.batcher import Batcher

    def burn(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    def culprit(stream, frame):
        {body}

    def add(self, frames, now, real=Batcher.add):
        for frame in frames:
            culprit(self.stream, frame)
        return real(self, frames, now)

    Batcher.add = add
"""


@pytest.fixture
def server(serve):
    server = serve("--hang-timeout", 60, patient=False)
    server.crowd = Crowd(server, 50)
    until(lambda: server.top().streams == 50)
    server.victim = next(row for row in server.actors("stream") if row.name == "live/s7")
    return server


def plant(server, body):
    server.plant(server.victim.worker, IN_EVERY_FRAME.format(body=body))


def diagnosed(server, trouble, *words):
    """Waits for the moment in which this is the only diagnosis."""

    def found():
        now = server.top()
        return (
            [diagnosis.trouble for diagnosis in now.diagnoses] == [trouble]
            and all(word in now.diagnoses[0].text for word in words)
            and now
        )

    try:
        return until(found, 30)
    except AssertionError:
        raise AssertionError(server.top().diagnoses) from None


def history(server):
    return server.ask(History(), list[Moment])


def test_a_healthy_server_gets_no_diagnosis(server):
    until(lambda: sum(moment.streams == 50 for moment in history(server)) >= 5)
    assert [moment.diagnoses for moment in history(server) if moment.diagnoses] == []
    assert server.top().viewers == 50


def test_a_slow_stream_ranks_first_and_its_profile_names_the_function(server):
    plant(server, "if stream == 'live/s7': burn(0.03)")
    planted_at = time.time()
    now = diagnosed(server, "backlog", "Stream live/s7 cannot keep up", "in burn (planted.py:")
    assert now.diagnoses[0].actor == server.victim.id
    until(lambda: history(server)[-1].time > planted_at + 3)
    for sort in ("mailbox", "cpu"):
        first = json.loads(server.run("top", "--sort", sort, "--json"))["actors"][0]
        assert (first["kind"], first["name"]) == ("stream", "live/s7")
        *_, in_time = (moment for moment in history(server) if moment.time < planted_at + 3)
        assert max(in_time.actors, key=lambda row: getattr(row, sort)).id == server.victim.id
    assert "burn (planted.py:" in server.run("profile", "live/s7", "--seconds", 1).splitlines()[2]
    assert "culprit (planted.py:12);burn (" in server.run("profile", server.victim.id, "--folded")
    details = server.run("inspect", server.victim.id)
    assert "x Frames with" in details
    assert "culprit (planted.py:12)" in details


def test_a_stream_that_waits_too_long_is_behind_without_cpu(server):
    plant(server, "if stream == 'live/s7': time.sleep(0.05)")
    diagnosed(server, "backlog", "Stream live/s7 cannot keep up in culprit (planted.py:12)")


def test_a_worker_with_too_much_spread_over_all_its_streams_is_saturated(server):
    streams = sum(row.worker == server.victim.worker for row in server.actors("stream"))
    plant(server, f"burn({1.05 / (streams * 50)})")
    diagnosed(server, "saturated", f"Worker {server.victim.worker} is saturated")


def test_a_blocking_call_now_and_then_is_a_blocked_loop(server):
    sleep = "get_original('time', 'sleep')(0.35)"
    plant(server, f"if stream == 'live/s7' and frame.time % 1600 == 0: {sleep}")
    diagnosed(server, "blocked", "loop was blocked", "stream live/s7 in culprit")


def test_a_stuck_worker_shows_its_actor_and_stack_while_the_other_goes_on(server):
    plant(server, "while stream == 'live/s7': pass")
    now = diagnosed(server, "blocked", "is stuck", "stream live/s7 in culprit (planted.py:12)")
    assert now.actors[0].id == server.victim.id
    assert "culprit (planted.py:12)" in server.run("inspect", server.victim.id)
    assert "STUCK" in server.run("top")
    other = 1 - server.victim.worker
    assert any(row.worker == other and row.messages for row in server.top().actors)


def test_a_stopped_worker_is_stuck_and_the_rewind_remembers_it(server):
    pid = server.worker_pid(0)
    os.kill(pid, signal.SIGSTOP)
    seen = diagnosed(server, "blocked", "Worker 0 is stuck", "may be stopped")
    until(lambda: sum(bool(moment.diagnoses) for moment in history(server)) >= 3)
    os.kill(pid, signal.SIGCONT)
    until(lambda: not server.top().diagnoses, 30)
    assert "Worker 0 is stuck" in server.run("top", "--ago", time.time() - seen.time - 1)


def test_viewers_on_slow_networks(server):
    server.crowd.sizes[7] = 20_000
    slow = [Viewer(server, "s7", receive_buffer=4096) for _ in range(2)]
    diagnosed(server, "slow-viewers", "2 viewers", "live/s7")
    first = server.top(sort="mailbox").actors[0]
    assert first.peer in [f"127.0.0.1:{viewer.socket.getsockname()[1]}" for viewer in slow]
    assert first.mailbox >= 40


def test_a_publisher_that_sends_late(server):
    server.crowd.withheld.add(7)
    diagnosed(server, "late-publisher", "live/s7 sends late")
    server.crowd.withheld.clear()
    until(lambda: not server.top().diagnoses)


def test_the_actors_and_the_loop_add_up_to_what_the_kernel_reports(server):
    plant(server, "burn(0.0002)")
    pid = server.worker_pid(server.victim.worker)

    def at_next_report():
        def own():
            return next(process for process in server.top(limit=0).processes if process.pid == pid)

        last = own()
        report = until(lambda: (now := own()) != last and now)
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return report, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), time.monotonic()

    (_, cpu_before, began), *later = (at_next_report() for _ in range(5))
    kernel = 100 * (later[-1][1] - cpu_before) / (later[-1][2] - began)
    counted = sum(report.actor_cpu + report.loop_cpu for report, _, _ in later) / len(later)
    assert counted == pytest.approx(kernel, rel=0.1)
    assert later[-1][0].actor_cpu > later[-1][0].loop_cpu > 0
