"""The operator's blocks and recording overrides are stored in `state_dir`."""

import json

from tests.support.clients import Publisher, Viewer, refusal
from tests.support.programs import fanout
from tests.support.waiting import until

VERSION_1 = {
    "version": 1,
    "blocks": {"publish": {"live/a": 4e9, "live/expired": 1e9}, "play": {"2001:db8::/64": 4e9}},
    "recording": {"live/b": False},
}


def list_overrides(server):
    rows = json.loads(server.run("overrides", "--json"))["overrides"]
    return [(row["kind"], row["subject"]) for row in rows]


def test_overrides_outlast_a_restart_until_they_are_removed(serve, tmp_path):
    flags = "--state-dir", tmp_path / "state", "--record", tmp_path / "recordings", "--workers", 1
    server = serve(*flags)
    Publisher(server, "banned")
    Viewer(server, source="127.0.0.7")
    server.run("kick", "live/banned", "--block", 600)
    server.run("kick", server.only("viewer").id, "--block", 600)
    server.run("record", "stop", "live/private")
    server.process.kill()
    server.process.wait()

    server = serve(*flags)
    for name in ("private", "public"):
        Publisher(server, name).send_pictures(1)
    until(lambda: server.streams()["live/public"].recording == "on")
    assert server.streams()["live/private"].recording == ""
    assert "blocked" in Publisher(server, "banned").answer["description"]
    assert "blocked" in refusal(server, source="127.0.0.7")
    assert list_overrides(server) == [
        ("record-stop", "live/private"),
        ("block-publish", "live/banned"),
        ("block-play", "127.0.0.7"),
    ]

    server.run("record", "reset", "live/private")
    for subject in ("live/banned", "127.0.0.7"):
        assert server.run("unblock", subject) == f"unblocked {subject}\n"
    until(lambda: server.streams()["live/private"].recording == "on")
    assert Publisher(server, "banned").answer["code"] == "NetStream.Publish.Start"
    assert refusal(server, source="127.0.0.7") is None
    stored = json.loads((tmp_path / "state/overrides.json").read_text())
    assert stored == {"version": 1, "blocks": {"publish": {}, "play": {}}, "recording": {}}


def test_version_1_loads_and_a_failed_write_is_reported(serve, tmp_path):
    (file := tmp_path / "overrides.json").write_text(json.dumps(VERSION_1))
    server = serve("--state-dir", tmp_path, "--workers", 1)
    assert [subject for _, subject in list_overrides(server)] == [
        "live/b",
        "live/a",
        "2001:db8::/64",
    ]
    file.write_text("{")
    result = fanout("unblock", "2001:db8::5", "--control", server.control)
    assert result.returncode == 1
    assert f"in force only until a restart: {file} is damaged" in result.stderr
    assert len(list_overrides(server)) == 2
    result = fanout(
        "serve", "--state-dir", tmp_path, "--rtmp", "127.0.0.1:0", "--http", "127.0.0.1:0"
    )
    assert (result.returncode, file.read_text()) == (1, "{")
    assert f"{file} is damaged" in result.stderr


def test_a_reload_refuses_a_record_directory_that_cannot_be_written(configured, tmp_path):
    server = configured("", "--workers", 1, may_crash=True)
    server.config.write_text(f'record = "{server.config}"')
    result = fanout("reload", "--control", server.control)
    assert f"cannot record to {server.config}" in result.stderr
    assert "nothing was changed" in result.stderr
