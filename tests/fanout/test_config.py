import pytest

from fanout.config import load_settings
from fanout.errors import UserError


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        file = tmp_path / "fanout.toml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings({"config": str(file), **flags})

    return load


def test_only_a_relative_path_needs_the_folder_that_the_server_began_in(
    load, tmp_path, monkeypatch
):
    (gone := tmp_path / "release").mkdir()
    monkeypatch.chdir(gone)
    monkeypatch.setenv("FANOUT_RECORD", "/films")
    assert load("", handlers="a.py").handlers == str(gone / "a.py")
    gone.rmdir()
    assert load("handlers = 'a.py'", grace="7").handlers == str(tmp_path / "a.py")
    with pytest.raises(UserError, match="--handlers is relative to a folder that has been deleted"):
        load("", handlers="a.py")


def test_flags_win_over_variables_and_those_over_the_file(load, monkeypatch):
    monkeypatch.setenv("FANOUT_MAX_DELAY", "200")
    monkeypatch.setenv("FANOUT_GRACE", "2.5")
    monkeypatch.setenv("FANOUT_DEMO", "true")
    settings = load("workers = 3\nmax_delay = 50\ngrace = 1", grace="7")
    assert (settings.workers, settings.max_delay, settings.grace, settings.demo) == (
        3,
        200,
        7,
        True,
    )


@pytest.mark.parametrize(
    "content",
    ["max_delay = 50", "max-delay = 50", '\ufeffmax_delay = "50"\r\n', "max_delay = 50.0"],
)
def test_the_ways_that_people_write_a_setting_agree(load, content):
    assert load(content).max_delay == 50


def test_paths_in_the_file_start_at_its_folder(load, tmp_path):
    assert load('state_dir = "state"').state_dir == str(tmp_path / "state")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("wokers = 2", "did you mean workers"),
        ("workers = 2.5", "workers cannot be 2.5"),
        ("grace = nan", "grace cannot be nan"),
        ('proxies = ["balancer"]', "Expected addresses or networks"),
        ('proxies = "10.0.0.5/8"', "Expected addresses or networks"),
        ('proxies = "10.0.0.5, 0.0.0.0/0"', "Anyone could then claim any address"),
        ("rtmp = 1935", "HOST:PORT"),
        ('rtmp = "localhost:70000"', "HOST:PORT"),
        ("rtmp = 0.0.0.0:1935", "line 1"),
        ("grace =\u00a05", "it has a no-break space"),
        ("rtmp = \u201c0.0.0.0:1935\u201d", "left double quotation mark"),
        ("max-delay = 1\nmax_delay = 2", "the same setting"),
        ("workers = 2".encode("utf-16"), "not UTF-8"),
        ('[keys]\n"live/a" = "k"\nrequire_key = true', "move it above"),
        ('[keys]\n"live/a" = "top secret"', "the key of live/a"),
        ('keys = "top secret"', "must be a table"),
    ],
)
def test_a_wrong_file_names_the_cause_and_no_key(load, content, cause):
    with pytest.raises(UserError, match=cause) as caught:
        load(content)
    assert "top secret" not in str(caught.value)


def test_a_misspelt_variable_is_refused_but_those_of_kubernetes_are_not(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
    monkeypatch.setenv("FANOUT_PORT_1935_TCP", "tcp://localhost:1935")
    assert load_settings({}).rtmp == "127.0.0.1:1935"
    monkeypatch.setenv("FANOUT_WORKER", "2")
    with pytest.raises(UserError, match="did you mean FANOUT_WORKERS"):
        load_settings({})
