"""Disks that stall, fill up and change under the server."""

import contextlib
import fcntl
import os
import resource
import signal
import subprocess
from pathlib import Path

from tests.recording.support import (
    assert_ffmpeg_decodes,
    completed,
    diagnosis,
    disk_processes,
    files,
    fragments,
    has_ended,
    pictures,
    states,
)
from tests.support import media
from tests.support.downloads import LivePublisher
from tests.support.waiting import until

FLAGS = ("--workers", 1, "--grace", 1)
PICTURES_READ = "stream('live/show').batcher.timeline.clocks[9].frames"


@contextlib.contextmanager
def stalled(path):
    """While this lease lasts, the kernel holds up whoever opens the file to write."""

    def take_lease():
        with contextlib.suppress(BlockingIOError):
            return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK) == 0

    with path.open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, unlike SIGIO
        until(take_lease)
        yield


def watch(server):
    urls = server.url(), server.http("live/show.flv"), server.http("live/show.m3u8")
    viewers = [media.AvViewer(url) for url in urls]
    until(lambda: server.top().viewers == len(viewers))
    return viewers


def threads(pid):
    return len(list(Path(f"/proc/{pid}/task").iterdir()))


def test_a_disk_that_stalls_for_ten_seconds_costs_nobody_a_frame(serve, tmp_path):
    server, flv = serve("--record", tmp_path, *FLAGS), media.clip(seconds=20)
    publisher = LivePublisher(server, flv)
    until(lambda: fragments(tmp_path))
    viewers, pids = watch(server), [server.worker_pid(0), *disk_processes(server)]
    before = list(map(threads, pids))
    with stalled(*files(tmp_path)):
        written, seen = fragments(tmp_path), [len(viewer.pictures) for viewer in viewers]
        assert diagnosis(server, "for the disk").trouble == "recording"
        assert states(server) == {"live/show": "behind"}
        assert "reloaded" in server.run("reload")
        until(lambda: server.only("filer").mailbox_age >= 9, 20)
        until(lambda: (queue := server.only("filer")).mailbox >= 8 and queue.bytes > len(flv) / 3)
        until(lambda: all(len(v.pictures) > n + 200 for v, n in zip(viewers, seen, strict=True)))
        assert fragments(tmp_path) == written
        assert list(map(threads, pids)) == before
    until(lambda: states(server) == {"live/show": "on"})
    publisher.close()
    recorded = pictures(*completed(tmp_path))
    assert len(recorded) > 250
    assert recorded[:-3] == pictures(flv)[: len(recorded) - 3]  # it ends amid B-frames
    for viewer in viewers:
        watched = [checksum for checksum, _ in viewer.finish().pictures]
        assert watched == recorded[-len(watched) :]
    assert "losing" not in server.log


def test_a_full_disk_costs_viewers_nothing_and_recording_resumes(serve, tmp_path):
    """On a small tmpfs where this user may mount one. Elsewhere a size limit stands in."""
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"']
    has_tmpfs = subprocess.run([*mount, tmp_path, "true"], capture_output=True).returncode == 0
    server = serve("--record", tmp_path, *FLAGS, wrapper=[*mount, tmp_path] if has_tmpfs else ())
    folder, flv = Path(f"/proc/{server.process.pid}/root{tmp_path}"), media.clip(seconds=20)

    def limit_size(size):
        if not has_tmpfs:
            resource.prlimit(*disk_processes(server), resource.RLIMIT_FSIZE, (size, -1))

    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=900)
    viewers = watch(server)
    publisher.send(until_ms=2500)
    # The HLS viewer needs the second segment before that leaves the playlist.
    until(lambda: fragments(folder) == 2 and all(len(v.pictures) > media.GOP for v in viewers))
    with contextlib.suppress(OSError):
        (folder / "ballast").write_bytes(bytes(2 << 20))
    limit_size(100)
    publisher.send(until_ms=5500)
    cause = "No space left on device" if has_tmpfs else "File too large"
    assert diagnosis(server, f"live/show has lost 3 s: {cause}").trouble == "recording"
    assert states(server) == {"live/show": "failing"}
    assert len(files(folder)) == 1
    (folder / "ballast").unlink()
    limit_size(-1)
    publisher.send(until_ms=7000)
    publisher.close()
    server.logs("live/show is recorded again, after a loss of 3.0 s")
    until(lambda: not server.actors("filer"))
    first, second = files(folder)
    assert pictures(first) == pictures(flv)[:50]
    assert pictures(second) == pictures(flv)[125:175]
    assert assert_ffmpeg_decodes(first) > 50
    assert server.log.count(f"is losing data: {cause}") == 1
    for viewer in viewers:
        assert [checksum for checksum, _ in viewer.finish().pictures] == pictures(flv)[:175]


def test_a_full_queue_drops_segments_and_a_stall_holds_up_no_exit(serve, tmp_path):
    server = serve("--record", tmp_path, "--record-buffer", 1, *FLAGS, may_crash=True)
    flv, (disk,) = media.clip(seconds=20), until(lambda: disk_processes(server))
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=1500)
    until(lambda: fragments(tmp_path))
    with stalled(*files(tmp_path)):
        publisher.send(until_ms=17_500)
        until(lambda: int(server.evaluate(0, PICTURES_READ)) > 430)
        server.settle()
        server.logs("is losing data: the disk is too slow, and the queue is full")
        assert 1 << 18 <= server.only("filer").bytes < (1 << 18) + len(flv) / 10
        diagnosis(server, "the queue is full")
    until(lambda: not server.only("filer").bytes)
    publisher.send(until_ms=18_500)
    server.logs("is recorded again")
    first, second = files(tmp_path)
    assert pictures(first) == pictures(flv)[: len(pictures(first))]
    assert pictures(second) == pictures(flv)[425:450]

    with stalled(second):
        publisher.send()
        until(lambda: server.only("filer").bytes)
        server.process.terminate()
        assert server.process.wait(10) == 0
        assert "the disk is too slow: 1 recording may lack an end" in server.log
    until(lambda: has_ended(disk))
    assert pictures(second) == pictures(flv)[425:475]  # the write under way was still made


def test_recording_goes_on_when_its_file_is_moved_or_a_part_of_it_dies(serve, tmp_path):
    folder, flv = tmp_path / "recordings", media.clip(seconds=6)
    server = serve("--record", folder, *FLAGS, may_crash=True)
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=1500)
    until(lambda: fragments(folder) and not server.only("filer").bytes)
    os.kill(*disk_processes(server), signal.SIGKILL)
    server.logs("the disk process has ended")
    publisher.send(until_ms=2500)
    until(lambda: fragments(folder) == 2 and not server.only("filer").bytes)
    folder.rename(tmp_path / "moved")
    publisher.send(until_ms=3500)
    until(lambda: fragments(folder))
    old = server.only("recorder")
    server.plant(0, f"actors[{old.id.partition('.')[2]}].kill()")
    until(lambda: server.only("recorder").id != old.id and states(server)["live/show"] == "on")
    publisher.send()
    publisher.close()
    assert pictures(*files(tmp_path / "moved"), *completed(folder, 2)) == pictures(flv)
