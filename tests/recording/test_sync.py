"""When recordings are synced to storage."""

import os
import signal

import pytest

from tests.recording.support import completed, disk_processes, files, fragments, pictures, publish
from tests.support import media
from tests.support.waiting import until

SYNC_SPY = """
    import errno, os, pathlib, sys, time

    DIRECTORY = pathlib.Path(__file__).parent

    def wrap_sync(sync):
        def logged_sync(fd):
            while (DIRECTORY / "stall").exists():
                time.sleep(0.01)
            if (DIRECTORY / "fail").exists():
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            size, path = os.fstat(fd).st_size, os.readlink(f"/proc/self/fd/{fd}")
            sync(fd)
            with (DIRECTORY / "syncs").open("a") as log:
                log.write(f"{size} {path}\\n")
        return logged_sync

    if "fanout.recording" in sys.orig_argv:
        os.fsync, os.fdatasync = wrap_sync(os.fsync), wrap_sync(os.fdatasync)
"""


class SyncSpy:
    """Logs each sync of a disk process, and stalls or fails it while a flag file exists."""

    def __init__(self, directory):
        self.stall_flag, self.fail_flag = directory / "stall", directory / "fail"
        self._log = directory / "syncs"
        self._log.touch()

    def get_synced_sizes(self):
        rows = (line.split(" ", 1) for line in self._log.read_text().splitlines())
        return {path: int(size) for size, path in rows}

    def is_synced(self, path):
        return self.get_synced_sizes().get(str(path)) == path.stat().st_size


@pytest.fixture
def spy(write, monkeypatch):
    directory = write(SYNC_SPY, "spy/sitecustomize.py").parent
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    return SyncSpy(directory)


def test_a_file_is_synced_while_open_and_at_completion_with_its_directories(serve, spy, tmp_path):
    root = tmp_path / "root"
    server = serve("--record", root, "--workers", 1)
    publisher = media.AvPublisher(server.url(), media.clip())
    publisher.send(until_ms=2500)
    until(lambda: fragments(root) == 2)
    (path,) = files(root)
    until(lambda: spy.is_synced(path))
    expected_directories = set(map(str, [root / "live/show", root / "live", root, tmp_path]))
    until(lambda: expected_directories <= spy.get_synced_sizes().keys())
    server.process.terminate()
    assert server.process.wait(10) == 0
    assert completed(root) == [path]
    assert spy.is_synced(path)


def test_stalled_syncs_delay_no_write_and_failed_ones_are_logged(serve, spy, tmp_path):
    root, flv = tmp_path / "root", media.clip(seconds=20)
    server = serve("--record", root, "--workers", 1, "--record-rotate", 1)
    spy.stall_flag.touch()
    publish(server, flv)
    paths = completed(root, 20)
    assert pictures(*paths) == pictures(flv)
    assert spy.get_synced_sizes() == {}
    spy.stall_flag.unlink()
    until(lambda: all(map(spy.is_synced, paths)))
    spy.fail_flag.touch()
    publish(server, media.clip(), "live/other")
    path = completed(root / "live/other", 4)[0]
    server.logs(f"cannot sync the recording {path.name} of live/other: Input/output error")


def test_the_open_files_of_a_killed_worker_are_synced(serve, spy, tmp_path):
    root = tmp_path / "root"
    server = serve("--record", root, "--workers", 1, may_crash=True)
    publisher = media.AvPublisher(server.url(), media.clip())
    publisher.send(until_ms=1500)
    until(lambda: fragments(root) and disk_processes(server))
    os.kill(server.worker_pid(0), signal.SIGKILL)
    until(lambda: spy.is_synced(*files(root)))
