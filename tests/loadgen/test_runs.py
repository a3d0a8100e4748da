import json
import os
import resource
import signal
import socket
import subprocess
import time

import pytest

from loadgen import usage
from loadgen.bench import figures
from loadgen.bench.servers import SERVERS
from loadgen.bench.trial import Load, measure
from loadgen.plan import make_clip
from tests.loadgen.support import assert_refusal, faults, loadgen
from tests.support import media
from tests.support.programs import FANOUT, fanout, need
from tests.support.waiting import until


def test_a_mixed_audience_on_several_streams_and_processes(serve):
    flags = "--streams 2 --processes 2 --slow 10% --frozen 2 --decode 2 --churn 2"
    _, report = loadgen(serve().url(), f"--publish --viewers 30 --duration 2 {flags}")
    assert faults(report) == {}
    assert report["left"] > 0
    assert 28 <= report["joined"] - report["left"] <= 30
    assert report["impaired"]["joined"] >= 5
    assert report["impaired"]["rebuffers"] >= 1
    assert (report["decoded"] > 50, report["decode_errors"]) == (True, 0)


def test_a_file_with_b_frames_is_looped(serve, tmp_path):
    (file := tmp_path / "clip.flv").write_bytes(media.clip(seconds=1))
    flags = "--publish --viewers 5 --decode 1 --duration 1 --file"
    _, report = loadgen(serve().url(), flags, file)
    assert (faults(report), report["decode_errors"]) == ({}, 0)
    assert report["decoded"] > 25


def test_someone_elses_stream_is_measured_against_its_media_clock(serve):
    _, report = loadgen(serve("--demo").url("live/demo"), "--viewers 8 --duration 1")
    assert (report["joined"], report["delay_source"], faults(report)) == (8, "media clock", {})
    assert report["delay_p50_ms"] > 0


@pytest.mark.alone
@pytest.mark.parametrize("server", ["nginx", "mediamtx"])
def test_other_servers_deliver_every_frame(server):
    need(SERVERS[server].command[0])
    result = measure(
        server, SERVERS[server], Load(12, 1, 500, 1), make_clip(500), min(os.sched_getaffinity(0))
    )
    assert result.flaw in ("", "meter-bound")
    assert (result.report.joined, result.report.lost_frames) == (12, 0)
    assert result.report.frames_s > 0
    assert f"| {server} | {result.cores:.3f} |" in figures.table("few", [result])
    assert server in figures.chart({"few": [result]})


def test_a_starved_generator_is_invalid_and_ctrl_c_still_reports(serve):
    server = serve("--demo")
    command = [FANOUT, "loadgen", server.url("live/demo"), "--viewers", "5", "--duration", "60"]
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
        try:
            until(lambda: len(server.actors("viewer")) == 5)
            _, child = usage.family(process.pid)
            for _ in range(8):  # the pauses are the fault under test
                os.kill(child, signal.SIGSTOP)
                time.sleep(0.4)
                os.kill(child, signal.SIGCONT)
                time.sleep(0.05)
        finally:
            process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=20)[0])
    assert (process.returncode, report["interrupted"], report["joined"]) == (130, True, 5)
    assert not report["valid"]
    assert "bottleneck" in report["invalid_reasons"][0]


def test_the_search_stops_at_its_ceiling(serve):
    flags = "--viewers 2 --duration 0.5 --find-limit --up-to 4"
    capacity = loadgen(serve("--demo").url("live/demo"), flags)[1]["capacity"]
    assert capacity["is_lower_bound"]
    assert capacity["trials"][0]["viewers"] == 2
    assert max(trial["viewers"] for trial in capacity["trials"]) <= 4


def test_a_missing_stream_or_a_wrong_key_ends_the_run(serve):
    url = serve("--require-key").url()
    assert_refusal(fanout("loadgen", url, "--timeout", 1, "--duration", 600), "stream published?")
    assert_refusal(fanout("loadgen", f"{url}?key=wrong", "--publish"), "NetStream.Publish")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--duration 600", "connection refused"),
        ("--viewers 500", "--processes 5"),
        ("--slow lots", "--slow takes"),
        ("--slow 60% --frozen 60%", "more than --viewers"),
        ("--duration inf", "finite"),
        ("--bitrate 900", "need --publish"),
        ("--publish --file missing.mp4", "cannot read missing.mp4"),
        ("--report missing/report.html", "cannot write"),
    ],
)
def test_what_cannot_be_done_gets_one_line(flags, cause, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"rtmp://127.0.0.1:{deaf.getsockname()[1]}/live/show"
        result = fanout("loadgen", url, *flags.split(), preexec_fn=limit, cwd=tmp_path)
    assert_refusal(result, cause)
