import os
import re
import textwrap

import pytest
from hypothesis import settings

from tests.support.server import Server

pytest_plugins = ["tests.support.fixtures"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    """No test sees the user's settings, keys or servers."""
    for name in [name for name in os.environ if name.startswith("FANOUT_")]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("h")
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(home))
    monkeypatch.setenv("PYTHONWARNINGS", "default::DeprecationWarning,ignore:Due to '_pack_'")
    monkeypatch.setattr("tempfile.tempdir", None)


@pytest.fixture
def serve(tmp_path_factory):
    """Starts real servers, and fails the test if an actor crashed that was not meant to."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path_factory.mktemp("s"), *flags, **options))
        return servers[-1].wait_until_ready()

    yield start
    for server in servers:
        server.stop()
    for server in servers:
        assert server.may_crash or not re.search("Traceback|ERROR", server.log), server.log
        assert "DeprecationWarning" not in server.log, server.log


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr[2]}"
    return report


@pytest.fixture
def write(tmp_path):
    """Writes a file of the operator's, by default the handlers, and returns its path."""

    def write(text, name="handlers.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write
