"""What can be checked of the unit and the image with neither systemd nor Docker running."""

import os
import re
import socket
import subprocess
import sys
import tomllib

import pytest

from fanout.config import load_settings
from fanout.keys import Keys
from tests.deployment.fronts import DEPLOY, shipped
from tests.support.programs import FANOUT, fanout, need


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "fanout.service"
    unit.write_text(shipped(unit.name, {"/opt/fanout/bin/fanout": FANOUT}))
    command = [need("systemd-analyze"), "verify", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr


def test_the_variables_and_the_config_are_settings(monkeypatch):
    text = (DEPLOY / "fanout.service").read_text() + (DEPLOY / "Dockerfile").read_text()
    for name, value in re.findall(r"(FANOUT_\w+)=(\S+)", text):
        monkeypatch.setenv(name, value)
    settings = load_settings({"config": DEPLOY / "fanout.toml"})
    assert (settings.control, settings.state_dir) == ("/run/fanout/control", "/var/lib/fanout")


def test_a_user_without_a_home_can_keep_keys_in_the_state_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("os.getuid", lambda: 987_654_321)
    Keys(load_settings({"state_dir": str(tmp_path)})).file.read_or_create()
    assert (tmp_path / "keys.json").exists()


def test_the_image_is_given_every_package():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    packages = project["tool"]["setuptools"]["packages"]["find"]["include"]
    given = (DEPLOY.parent / ".dockerignore").read_text().split()
    assert {f"!{package.rstrip('*')}" for package in packages} <= set(given)


def test_readiness_is_notified_only_by_a_server_that_serves(serve, monkeypatch, write):
    assert "\nType=notify\n" in (unit := (DEPLOY / "fanout.service").read_text())
    assert "\nNotifyAccess=all\n" in unit
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # an abstract address that the kernel picks
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        assert fanout("serve", "--config", write("workers = 0", "fanout.toml")).returncode == 1
        with pytest.raises(BlockingIOError):
            systemd.recv(100, socket.MSG_DONTWAIT)
        serve("--workers", 1)
        systemd.settimeout(20)
        assert systemd.recv(100) == b"READY=1"


@pytest.mark.parametrize(("cpu_max", "quota"), [("50000 100000", 1), ("max 100000", 256)])
def test_the_default_worker_count_follows_the_cpu_quota(cpu_max, quota):
    mount = f'mount -t tmpfs none /sys/fs/cgroup && echo "{cpu_max}" >/sys/fs/cgroup/cpu.max'
    script = "from fanout.config import load_settings; print(load_settings({}).workers)"
    command = [need("unshare"), "-Urm", "sh", "-c", f'{mount} && exec "$0" -c "$1"']
    output = subprocess.check_output([*command, sys.executable, script])
    assert int(output) == min(quota, len(os.sched_getaffinity(0)))
