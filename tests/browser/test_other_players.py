"""hls.js and mpegts.js, on another site."""

import pytest

from tests.browser.support import SMALL, assert_plays, on_air, read
from tests.support.waiting import until

LIBRARIES = ("flv", "ts", "m3u8")


def start(players, server, endings):
    for ending in endings:
        players.evaluate("url => play(url)", server.http(f"live/show.{ending}"))


def assert_all_play(players, size, endings):
    try:
        for ending in endings:
            assert_plays(players, size, f"#{ending}")
    finally:
        assert players.evaluate("failures") == []


@pytest.mark.alone
def test_they_play_on_when_the_publisher_returns(serve, other_site, players):
    server = serve("--allow-origins", other_site)
    first = on_air(server)
    start(players, server, LIBRARIES)
    assert_all_play(players, SMALL, LIBRARIES)
    first.close()
    until(lambda: not server.top().streams)
    left_at = read(players, "video.buffered.end(0)", "#flv")
    on_air(server)
    times = "[...document.querySelectorAll('video')].map(video => video.currentTime)"
    until(lambda: min(players.evaluate(times)) > left_at + 1.5, 25)
    assert_all_play(players, SMALL, LIBRARIES)


def test_a_plain_video_element_is_the_first_to_play_hls(serve, players):
    server = serve()
    on_air(server)
    players.set_content(f'<video muted autoplay src="{server.http("live/show.m3u8")}"></video>')
    assert_plays(players, SMALL)


def test_a_plain_video_element_plays_hls_when_play_is_pressed_later(serve, players):
    server = serve()
    on_air(server)
    players.set_content(f'<video muted preload="auto" src="{server.http("live/show.m3u8")}">')
    until(lambda: read(players, "video.buffered.length && video.buffered.end(0) > 2.5"))
    read(players, "void video.play()")
    assert_plays(players, SMALL)


@pytest.mark.parametrize(("missing", "size"), [("audio", SMALL), ("video", (0, 0))])
def test_none_waits_for_a_track_that_was_only_promised(serve, other_site, players, missing, size):
    server = serve("--allow-origins", other_site)
    on_air(server, without=missing)
    start(players, server, LIBRARIES)
    assert_all_play(players, size, LIBRARIES)


def test_a_plain_video_element_plays_only_on_an_allowed_site(configured, page, other_site):
    server = configured("", "--workers", 1)
    on_air(server)
    other_site = other_site.replace("127.0.0.1", "localhost")
    page.goto(f"{other_site}/package.json")
    script = """url => new Promise(resolve => {
        const video = Object.assign(document.createElement("video"), { src: url });
        video.onloadedmetadata = video.onerror = event => resolve(event.type);
    })"""
    results = []
    for origins in ([], ["https://example.com"], [other_site]):
        server.config.write_text(f"allow_origins = {origins}")
        server.run("reload")
        results.append(page.evaluate(script, server.http("live/show.mp4")))
    assert results == ["error", "error", "loadedmetadata"]
