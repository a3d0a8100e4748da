"""Names, and what is and is not touched in the folder."""

import operator
import os
import shutil
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanout.recording.layout import FILE_NAME, Place, file_name, folders_of, parse_mark
from tests.recording.support import completed, files, pictures, publish, send_tags
from tests.support import media
from tests.support.clients import Publisher
from tests.support.waiting import until

FILE = "2027-01-02T19-30-00.120Z.mp4"
parts = st.builds(operator.mul, st.text(".-%2E~m \0\n\u202e語😀", min_size=1), st.integers(1, 60))


@settings(max_examples=50)
@given(st.sets(parts, min_size=2, max_size=6))
def test_any_name_gets_a_plain_folder_of_its_own(names):
    folders = {folders_of(name)[0] for name in names}
    assert len(folders) == len(names)
    for folder in folders:
        assert folder.isprintable()
        assert folder[0] not in ".-"
        assert "/" not in folder
        assert len(os.fsencode(folder)) <= 255


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("live/café 2", "live/café%202"),
        ("../etc", "%2E%2E/etc"),
        (f"a/{FILE}", "a/2027-01-02T19-30-00.120Z%2Emp4"),
        ("x" * 201, "x" * 160 + "~84a0678c90937f5dcf9994d5866668da"),
    ],
)
def test_the_stored_layout_stays_as_documented(name, folder):
    assert "/".join(folders_of(name)) == folder
    assert file_name(1_798_918_200_120) == FILE
    opening = b"\0\0\0\x08ftyp" + Place("", name, FILE).mark
    assert opening[12:] == f"freefanout recording 1\n{FILE}\n{name}".encode()
    assert parse_mark(opening, FILE) == (name, "")


def test_odd_names_stay_inside_and_no_link_is_followed(serve, tmp_path):
    root, outside, flv = tmp_path / "a" / "root", tmp_path / "outside", media.clip()
    server = serve("--record", root)
    outside.mkdir()
    (root / "linked").symlink_to(outside)
    names = ["../../up", "..", "a\0b\n\x1b[2J", "語" * 250, "😀" * 250, "show", "Show", "show/1"]
    for name in names:
        send_tags(Publisher(server, name), flv)
    send_tags(Publisher(server, app="linked"), flv)
    paths = completed(root, len(names))
    server.logs("the recording of linked/show is losing data")
    assert files(tmp_path) == paths
    assert len({path.parent for path in paths}) == len(names)
    marked = {parse_mark(path.read_bytes(), path.name).stream for path in paths}
    assert marked == {f"live/{name}" for name in names}
    assert all(FILE_NAME.fullmatch(path.name) and not path.stat().st_mode & 7 for path in paths)


def test_a_name_that_is_taken_is_never_overwritten(serve, tmp_path):
    server, flv = serve("--record", tmp_path, "--workers", 1), media.clip()
    clock = "import fanout.recording.filer as f, types; f.time = types.SimpleNamespace(time=%s)"
    server.plant(0, clock % "lambda: 1_798_918_201")
    for count in (1, 2):
        publish(server, flv)
        paths = completed(tmp_path, count)
    assert [path.name[-11:] for path in paths] == ["00.000Z.mp4", "00.001Z.mp4"]
    assert pictures(*paths) == 2 * pictures(flv)


def make_old(path, hours):
    then = time.time() - 3600 * hours
    os.utime(path, (then, then), follow_symlinks=False)
    return path


def test_retention_deletes_the_oldest_of_our_own_files_and_nothing_else(serve, write, tmp_path):
    root, config = tmp_path / "root", 'record = "root"\nrecord_rotate = 1\n'
    server = serve("--config", write(config, "fanout.toml"))
    for name in ("live/show", "live/gone", "live/away"):
        publish(server, media.clip(), name)
    completed(root, 12)
    ours, show = files(root / "live" / "show"), root / "live" / "show"
    away = (root / "live" / "away").rename(tmp_path / "away")
    (root / "live" / "away").symlink_to(away)
    (root / "kept").mkdir()
    (show / FILE).write_bytes(b"someone else's")
    (show / FILE.replace("120", "121")).symlink_to(files(away)[0])
    theirs = [
        *files(away),
        show / FILE,
        show / FILE.replace("120", "121"),
        shutil.copy(ours[0], root / "kept" / ours[0].name),
        shutil.copy(ours[0], show / "best.mp4"),
        shutil.copy(ours[0], show / FILE.replace("120", "122")),
    ]
    for path in [*theirs, ours[0], *files(root / "live" / "gone")]:
        make_old(path, 100)
    make_old(ours[1], 3)
    make_old(ours[2], 2)

    def sweep(limit, deleted):
        before = server.log.count(f"retention deleted {deleted}")
        write(config + limit, "fanout.toml")
        server.run("reload")
        until(lambda: server.log.count(f"retention deleted {deleted}") > before)
        assert all(path.exists() for path in theirs)
        return [path for path in ours if path.exists()]

    assert sweep("record_keep = 24", "5 recordings") == ours[1:]
    assert not (root / "live" / "gone").exists()
    room = sum(path.stat().st_size for path in ours[2:]) + 100
    assert sweep(f"record_max_size = {room / 1e9:.9f}", "1 recording") == ours[2:]
    assert sweep("record_max_size = 1e-9", "1 recording") == ours[3:]  # which may still be growing
