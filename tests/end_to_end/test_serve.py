import os
import resource
import signal
import stat
from pathlib import Path

import pytest

from tests.support.clients import Publisher, Viewer
from tests.support.programs import fanout
from tests.support.waiting import until

FREE = ("--rtmp", "127.0.0.1:0", "--http", "127.0.0.1:0")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def assert_one_line(result, *causes):
    assert result.returncode != 0
    assert result.stderr.count("\n") == 1, result.stderr
    assert all(cause in result.stderr for cause in causes), result.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_process_cleanly(serve, number, send):
    server = serve("--demo")
    Viewer(server, "demo").frame()
    children = server.children()
    assert len(children) == 3
    send(server.process.pid, number)
    assert server.process.wait(20) == 0
    assert not any(map(is_running, children))
    assert not Path(server.control).exists()
    assert "ERROR" not in server.log


def test_no_worker_outlives_a_killed_master_and_a_new_one_takes_its_place(serve):
    server = serve()
    children = server.children()
    os.kill(server.worker_pid(0), signal.SIGSTOP)
    server.process.kill()
    until(lambda: not any(map(is_running, children)))
    again = serve("--rtmp", f"127.0.0.1:{server.port}", control=server.control)
    assert Publisher(again).answer["code"] == "NetStream.Publish.Start"


def test_a_port_that_another_fanout_has_is_refused(serve):
    address = f"127.0.0.1:{serve().port}"
    assert_one_line(fanout("serve", *FREE, "--rtmp", address), address, "already in use")


def test_the_control_socket_is_private_and_not_shared(serve):
    server = serve()
    assert stat.S_IMODE(Path(server.control).stat().st_mode) == 0o600
    assert_one_line(fanout("serve", *FREE, "--control", server.control), "another server")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--wokers", "2"], "--workers"),
        (["--workers", "0"], ">= 1"),
        (["--max-delay", "soon"], "--max-delay cannot be 'soon'"),
        (["--rtmp", "1935"], "HOST:PORT"),
        (["--config", "missing.toml"], "No such file"),
        (["--control", __file__], "a file is there"),
    ],
)
def test_a_wrong_setting_gets_one_line(flags, cause):
    assert_one_line(fanout("serve", *FREE, *flags), cause)


def test_the_descriptor_limit_is_raised(serve):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        server = serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert resource.prlimit(server.worker_pid(0), resource.RLIMIT_NOFILE) == (hard, hard)


def test_a_stream_name_cannot_forge_a_log_line(serve):
    server = serve()
    Publisher(server, "a\x1b[2J\nINFO b")
    until(lambda: r"live/a\x1b[2J\nINFO b is on air" in server.log)
