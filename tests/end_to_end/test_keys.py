import os
import re
import stat
from pathlib import Path

from tests.support.clients import Publisher, Viewer
from tests.support.programs import fanout
from tests.upgrade.test_handover import upgrade


def obs_fields(*arguments):
    result = fanout("key", *arguments)
    assert result.returncode == 0, result.stderr
    return re.fullmatch(r"Server: +(\S+)\nStream Key: (\S+)\n", result.stdout).groups()


def may_publish(server, name, **options):
    publisher = Publisher(server, name, **options)
    publisher.close()
    return publisher.answer["code"] == "NetStream.Publish.Start"


def test_a_stream_needs_its_own_key_and_viewers_need_none(serve):
    server = serve("--require-key", control="")
    url, stream_key = obs_fields("live/show")
    key = stream_key.removeprefix("show?key=")
    assert url == server.url("live")
    assert not may_publish(server, "show")
    assert not may_publish(server, "show?key=wr%C3%B6ng")
    assert not may_publish(server, f"pasted-secret?key={key}")
    viewer = Viewer(server)
    Publisher(server, stream_key).send_pictures(1)
    viewer.pictures_up_to(0)
    assert key not in server.log
    assert "pasted-secret" not in server.log
    assert all(key.encode() not in message.body for message in viewer.seen)


def test_rotating_replaces_one_key_at_once(serve):
    server = serve("--require-key")
    old, other = (obs_fields(name)[1] for name in ("live/show", "live/other"))
    new = obs_fields("live/show", "--rotate", "--control", server.control)[1]
    assert [may_publish(server, key) for key in (old, new, other)] == [False, True, True]
    assert obs_fields("live/show")[1] == new


def test_a_mislaid_secret_is_named_and_not_replaced(serve, tmp_path):
    server = serve("--require-key", "--state-dir", tmp_path)
    key, file = obs_fields("live/show", "--control", server.control)[1], tmp_path / "keys.json"
    aside = file.rename(tmp_path / "aside")
    assert not may_publish(server, key)
    server.logs(f"there is no {file}")
    assert not file.exists()
    aside.rename(file)
    assert may_publish(server, key)


def test_a_key_that_may_be_another_servers_is_not_passed_off(tmp_path, monkeypatch):
    assert fanout("key", "live/show", "--rotate", "--control", tmp_path / "typo").returncode == 1
    assert "found no server, so this is by" in fanout("key", "live/show").stderr
    monkeypatch.setenv("FANOUT_CONTROL", str(tmp_path / "down"))
    assert fanout("key", "live/show", "--rotate").returncode == 1


def test_any_address_but_loopback_needs_keys_even_from_loopback(serve):
    assert not may_publish(serve("--rtmp", "0.0.0.0:0"), "show")


def test_a_key_in_the_config_turns_keys_on(serve, tmp_path):
    config = tmp_path / "fanout.toml"
    config.write_text('[keys]\n"live/show" = "opensesame"\n')
    server = serve("--config", config)
    assert obs_fields("live/show", "--control", server.control)[1] == "show?key=opensesame"
    assert may_publish(server, "show?key=opensesame")
    assert not may_publish(server, "other")
    assert "change it there" in fanout("key", "live/show", "--rotate", "--config", config).stderr


def test_a_name_of_one_part_gets_fields_that_work(serve):
    server = serve("--require-key")
    url, stream_key = obs_fields("show", "--control", server.control)
    assert url == server.url("show")
    assert may_publish(server, stream_key, app="show")


def test_the_secret_is_private_and_never_silently_replaced():
    obs_fields("live/show")
    file = Path(os.environ["XDG_STATE_HOME"], "fanout/keys.json")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    file.write_text("{")
    assert "keys.json is damaged" in fanout("key", "live/show").stderr
    assert file.read_text() == "{"


def test_version_1_of_the_key_file_gives_the_keys_it_always_gave(tmp_path):
    stored = '{"version":1,"secret":"%s","rotations":{"live/show":2}}' % ("ab" * 32)
    (tmp_path / "keys.json").write_text(stored)
    assert (
        obs_fields("live/show", "--state-dir", tmp_path)[1]
        == "show?key=a26f47f470531ea571675fe1398a4e99"
    )


def test_rotating_with_a_config_revokes_the_running_servers_key(serve, write, tmp_path):
    config = write("require_key = true", "fanout.toml")
    server = serve("--config", config, "--state-dir", tmp_path / "state", control="")
    old, other = (obs_fields(name)[1] for name in ("live/show", "live/other"))
    publisher, bystander = Publisher(server, old), Publisher(server, other)
    upgrade(server)
    new = obs_fields("live/show", "--rotate", "--config", config)[1]
    assert [may_publish(server, old), old == new] == [False, False]
    publisher.wait_for_close()
    assert may_publish(server, new)
    bystander.sync()


def test_rotating_changes_nothing_if_the_server_is_not_found(serve, write, tmp_path):
    config = write("require_key = true", "fanout.toml")
    serve("--config", config, "--state-dir", tmp_path / "state", "--workers", 1)
    result = fanout("key", "live/show", "--rotate", "--config", config)
    assert (result.returncode, result.stdout) == (1, "")
    assert "nothing was rotated: pass its --control" in result.stderr
    assert not list(Path(os.environ["XDG_STATE_HOME"]).rglob("keys.json"))


def test_a_publisher_is_closed_when_its_key_changes_in_either_file(configured, tmp_path):
    server = configured('[keys]\n"live/a" = "one"', "--state-dir", tmp_path, "--workers", 1)
    configured_key = Publisher(server, "a?key=one")
    derived_key = Publisher(server, obs_fields("live/b", "--state-dir", tmp_path)[1])
    obs_fields("live/b", "--rotate", "--state-dir", tmp_path)
    derived_key.wait_for_close()
    configured_key.sync()
    server.config.write_text('[keys]\n"live/a" = "two"')
    server.run("reload")
    configured_key.wait_for_close()
    server.logs("its key has been revoked")


def test_a_moved_state_directory_is_never_replaced_while_the_server_runs(serve, tmp_path):
    state_dir = tmp_path / "state"
    server = serve("--require-key", "--state-dir", state_dir, "--workers", 1, may_crash=True)
    publisher = Publisher(server, obs_fields("live/show", "--control", server.control)[1])
    moved = state_dir.rename(tmp_path / "moved")
    for command in (["upgrade"], ["key", "live/show"], ["key", "live/show", "--rotate"]):
        result = fanout(*command, "--control", server.control)
        assert result.returncode == 1
        assert f"{state_dir / 'keys.json'} is missing" in result.stderr
    assert not state_dir.exists()
    publisher.sync()
    moved.rename(state_dir)
    assert "upgraded" in server.run("upgrade")


def test_a_config_selects_its_own_server_among_several(serve, write, tmp_path):
    def start(name, text):
        config = write(f"require_key = true\n{text}", f"{name}.toml")
        flags = "--config", config, "--state-dir", tmp_path / name, "--workers", 1
        return serve(*flags, control=""), config

    production, _ = start("production", "")
    _, config = start("staging", f'rtmp = "127.0.0.1:{production.port}"')
    obs_fields("live/show", "--rotate", "--config", config)
    texts = [(tmp_path / name / "keys.json").read_text() for name in ("production", "staging")]
    assert ["live/show" in text for text in texts] == [False, True]
