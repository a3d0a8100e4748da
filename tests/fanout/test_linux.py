"""The server runs on CPython builds that lack some Linux calls, since it never uses theirs."""

import errno
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from fanout import linux

ROOT = Path(__file__).parents[2]
OPTIONAL_NAMES = r"(os|signal|socket)\.(memfd_create|pidfd_\w+|TCP_NOTSENT_LOWAT|UDP_SEGMENT)"


def test_no_source_file_uses_a_name_that_a_build_may_lack():
    files = [
        file for name in ("actors", "fanout", "loadgen") for file in ROOT.glob(f"{name}/**/*.py")
    ]
    assert [file for file in files if re.search(OPTIONAL_NAMES, file.read_text())] == []


def test_a_pidfd_signals_its_process_and_errors_have_their_errno():
    with subprocess.Popen(["sleep", "60"]) as process:
        pidfd = linux.pidfd_open(process.pid)
        linux.pidfd_send_signal(pidfd, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(ProcessLookupError) as raised:
        linux.pidfd_send_signal(pidfd, signal.SIGKILL)
    assert raised.value.errno == errno.ESRCH
    os.close(pidfd)


def test_make_names_the_requirement_in_one_line_on_another_python():
    command = ["make", "--no-print-directory", "--always-make", "--dry-run", "run", "PYTHON=false"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r".*Fanout needs Linux and Python 3\.15 or later.*\n", result.stderr)
