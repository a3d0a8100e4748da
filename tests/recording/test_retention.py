"""What counts towards `record_max_size`."""

import os
import shutil
import time

from fanout.recording import retention
from fanout.recording.jobs import Sweep
from fanout.recording.layout import Place, file_name
from tests.support.programs import need
from tests.support.waiting import until

FILE_SIZE, LARGE_SIZE = 10_000, 1_000_000


def create_recording(root, stream, age_hours, size=FILE_SIZE):
    modified_at = time.time() - 3600 * age_hours
    path = root / stream / file_name(int(1000 * modified_at))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((b"\0\0\0\x08ftyp" + Place("", stream, path.name).mark).ljust(size, b"\0"))
    os.utime(path, (modified_at, modified_at))
    return path


def test_only_deletable_recordings_count_towards_the_size_limit(serve, tmp_path):
    oldest, *retained = (create_recording(tmp_path, "live/show", age) for age in (9, 8, 7))
    (keep := tmp_path / "keep").mkdir()
    moved = create_recording(tmp_path, "live/show", 6, LARGE_SIZE)
    moved = moved.rename(keep / moved.name)
    copied = shutil.copy2(moved, oldest.parent / file_name(0))
    foreign = create_recording(tmp_path, "live/show", 5)
    foreign.write_bytes(bytes(LARGE_SIZE))
    linked = create_recording(tmp_path, "live/show", 10, LARGE_SIZE)
    (keep / "link.mp4").hardlink_to(linked)
    future_dated = create_recording(tmp_path, "live/show", -24, LARGE_SIZE)
    undeletable = create_recording(tmp_path, "live/locked", 4, LARGE_SIZE)
    undeletable.parent.chmod(0o500)
    # With CAP_DAC_OVERRIDE, root could delete from a read-only directory.
    wrapper = [] if os.geteuid() else [need("setpriv"), "--bounding-set", "-dac_override"]
    limit_gb = 2.5 * FILE_SIZE / 1e9
    server = serve("--record", tmp_path, "--record-max-size", limit_gb, wrapper=wrapper)
    until(lambda: "retention deleted" in server.log)
    expected = {*retained, moved, copied, foreign, linked, future_dated, undeletable}
    assert set(tmp_path.rglob("*Z.mp4")) == expected
    server.logs(f"could not delete a recording: live/locked/{undeletable.name}")


def test_an_expired_recording_is_unlinked_and_its_other_hard_link_remains(tmp_path):
    path = create_recording(tmp_path, "live/show", 2)
    (link := tmp_path / "link.mp4").hardlink_to(path)
    assert retention.RetentionSweeper().sweep(Sweep(str(tmp_path), 3600, 0)).size == 1
    assert (path.exists(), link.stat().st_size) == (False, FILE_SIZE)


def test_a_sweep_opens_only_new_and_changed_files_and_none_below_the_limit(tmp_path, monkeypatch):
    paths = [create_recording(tmp_path, "live/show", age) for age in (3, 2, 1)]
    (tmp_path / file_name(0)).write_bytes(bytes(LARGE_SIZE))
    sweeper, open_marked, opened = retention.RetentionSweeper(), retention.open_marked, []
    monkeypatch.setattr(
        retention, "open_marked", lambda fd, name: opened.append(name) or open_marked(fd, name)
    )

    def get_opened_files(max_size):
        opened.clear()
        assert sweeper.sweep(Sweep(str(tmp_path), 0, max_size)).size == 0
        return opened

    assert get_opened_files(2 * LARGE_SIZE) == []
    assert len(get_opened_files(LARGE_SIZE)) == 4
    assert get_opened_files(LARGE_SIZE) == []
    os.truncate(paths[1], FILE_SIZE + 1)
    assert get_opened_files(LARGE_SIZE) == [paths[1].name]
