"""Which streams are recorded, and where."""

import os
import signal

from fanout.control.requests import Record
from tests.recording.support import (
    completed,
    files,
    fragments,
    pictures,
    publish,
    start_cutting,
    states,
)
from tests.support import media
from tests.support.downloads import HlsPlayer
from tests.support.programs import fanout
from tests.support.waiting import until


def test_start_and_stop_take_only_what_lies_between(serve, tmp_path):
    server, flv = serve("--record", tmp_path, "--record-streams", ""), media.clip(seconds=6)
    start_cutting(server, 0)  # so that there are old segments to be had
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=2500)
    server.logs("is on air")
    HlsPlayer(server).wait_for("EXTINF", 2)
    assert states(server) == {"live/show": ""}
    assert server.run("record", "start", "/live/show") == (
        "live/show is recorded whenever it is on air\n"
    )
    server.ask(Record("live/show", True), str)
    until(lambda: states(server) == {"live/show": "on"})
    assert server.run("streams").split()[-1] == "on"
    publisher.send(until_ms=4500)
    until(lambda: fragments(tmp_path) == 2)
    assert server.ask(Record("live/show", False), str) == "live/show is not recorded"
    (path,) = completed(tmp_path)
    publisher.send()
    publisher.close()
    server.logs("is off air")
    assert files(tmp_path) == [path]
    assert pictures(path)[:50] == pictures(flv)[50:100]
    assert len(pictures(path)) < 70


def test_patterns_choose_and_the_operators_choice_outlives_the_workers(serve, tmp_path):
    server = serve("--record", tmp_path, "--record-streams", "live/a*,other/b", may_crash=True)
    assert "no such stream now" in server.ask(Record("live/asked-not", False), str)
    assert (
        "patterns go in" in fanout("record", "stop", "live/*", "--control", server.control).stderr
    )
    server.ask(Record("live/wanted", True), str)
    old = set(server.children())
    for pid in old:
        os.kill(pid, signal.SIGKILL)
    until(lambda: len({each.pid for each in server.top().processes} - old) == 3)
    for name in ("live/asked-not", "live/b", "live/A", "live/a/1", "live/wanted"):
        publish(server, media.clip(), name)
    folders = [str(path.parent.relative_to(tmp_path)) for path in completed(tmp_path, 2)]
    assert folders == ["live/a/1", "live/wanted"]


def test_a_reload_starts_moves_and_ends_a_recording(serve, write, tmp_path):
    server, flv = serve("--config", write("", "fanout.toml")), media.clip(seconds=6)

    def reload(text):
        write(text, "fanout.toml")
        assert "changed: record" in server.run("reload")

    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=500)
    reload('record = "first"')
    until(lambda: states(server) == {"live/show": "on"})
    publisher.send(until_ms=2500)
    until(lambda: fragments(tmp_path / "first") == 2)
    reload('record = "second"')
    publisher.send(until_ms=4500)
    until(lambda: fragments(tmp_path / "second") == 2)
    reload("")
    assert pictures(*completed(tmp_path, 2))[:100] == pictures(flv)[:100]
    assert states(server) == {"live/show": ""}
    refused = fanout("record", "start", "live/show", "--control", server.control)
    assert refused.returncode == 1
    assert "there is no folder for recordings" in refused.stderr
    publisher.close()


def test_a_folder_that_cannot_be_used_stops_the_server_with_one_line(write):
    file = write("", "file")
    result = fanout("serve", "--rtmp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--record", file)
    assert result.returncode == 1
    assert result.stderr == f"fanout: cannot record to {file}: it is not a folder\n"


def test_a_source_is_recorded_from_its_first_frame(serve, write, tmp_path):
    (tmp_path / "clip.flv").write_bytes(media.clip())
    config = write('record = "out"\n[streams."live/loop"]\nsource = "clip.flv"', "fanout.toml")
    server = serve("--config", config, "--workers", 1, "--record-streams", "live/loop")
    until(lambda: fragments(tmp_path / "out"))
    server.stop()
    assert pictures(*completed(tmp_path / "out"))[:25] == pictures(media.clip())[:25]
    assert "WARNING" not in server.log
