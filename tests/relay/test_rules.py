import pytest

from fanout.config import load_settings
from fanout.errors import UserError
from fanout.relay.url import Url
from fanout.settings import StreamRules


def test_a_table_as_people_write_it(write, tmp_path):
    text = """
        [streams."/live//show"]
        source = " clips/a.mp4 "
        on-demand = true
        fallback = "/live/slate/"
        push = "RTMPS://example.com/live/KEY"
    """
    assert load_settings({"config": write(text, "f.toml")}).streams == {
        "live/show": StreamRules(
            str(tmp_path / "clips/a.mp4"), True, "live/slate", ["RTMPS://example.com/live/KEY"]
        )
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('streams = "rtmp://h/SECRET"', "a table for each stream"),
        ('[streams]\na = "rtmp://h/SECRET"', "a table for each stream"),
        ('[streams.a]\nsorce = "SECRET"', "did you mean source"),
        ("[streams.a]\ngrace = 3", "move it above the tables"),
        ('[streams.a]\npush = ["http://h/SECRET"]', "push target 1: it must start with rtmp://"),
        ('[streams.a]\npush = ["rtmp://h"]', "it needs a path"),
        ('[streams.a]\npush = ["rtmp://h:x/SECRET"]', "host or port is not valid"),
        ('[streams.a]\npush = ["rtmp://u:SECRET@h/a"]', "no user or password"),
        ('[streams.a]\npush = ["rtmp://h/live SECRET"]', "holds a space"),
        ('[streams.a]\nsource = "rtsp:/u:SECRET@h/a"', "a file's path, or a URL"),
        ('[streams.a]\nsource = "rtsp://u:SECRET/x@h/a"', "host or port is not valid"),
        ('[streams.a]\nsource = "h:1935/live/SECRET"', "a file's path, or a URL"),
        ('[streams.a]\nsource = "192.0.2.7/live/SECRET"', "a file's path, or a URL"),
        ('[streams.a]\nsource = "h/live/a?key=SECRET"', "a file's path, or a URL"),
        ('[streams.a]\nfallback = "rtmp://h/live/SECRET"', "must be a stream's name"),
        ("[streams.a]\non_demand = true", "needs a source"),
        ('[streams.a]\nfallback = "b"\n[streams.b]\nfallback = "a"', "go round: a > b > a"),
        ('origin = "http://h?key=SECRET"', "must start with rtmp://"),
    ],
)
def test_a_wrong_table_names_the_cause_and_no_key(write, text, cause):
    with pytest.raises(UserError, match=cause) as error:
        load_settings({"config": write(text, "f.toml")})
    assert "SECRET" not in str(error.value)


@pytest.mark.parametrize("form", ['"{},{}"', '"{}, {},"', '["{}; {}"]', '["{}", "{}"]'])
def test_no_target_is_sent_the_key_of_the_next(write, form):
    urls = ["rtmp://a/live/K,1", "rtmps://b/live/K2"]
    config = write(f"[streams.a]\npush = {form.format(*urls)}", "f.toml")
    assert load_settings({"config": config}).streams["a"].push == urls


def test_even_a_short_key_is_blanked_out():
    said = "NetStream.Publish.BadName live/k1 with a+b, not k12"
    assert Url("rtmp://h/live/k1?pw=a%2Bb").scrub(said) == (
        "NetStream.Publish.BadName live/… with …, not k12"
    )


@pytest.mark.parametrize(
    ("text", "shown", "parts"),
    [
        ("rtmp://h/live/KEY?a=b", "rtmp://h:1935", ("live", "KEY?a=b")),
        ("rtmps://[::1]/a/b/K#Y", "rtmps://[::1]:443", ("a/b", "K#Y")),
        ("rtmp://h:1/show?key=K", "rtmp://h:1", ("show", "?key=K")),
    ],
)
def test_urls_are_split_and_shown_without_keys(text, shown, parts):
    assert (str(Url(text)), Url(text).split()) == (shown, parts)
