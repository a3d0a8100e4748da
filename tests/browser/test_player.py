"""Our own player page."""

from playwright.sync_api import expect

from tests.browser.support import LARGE, SMALL, assert_plays, on_air, read
from tests.support import media
from tests.support.downloads import LivePublisher
from tests.support.waiting import until

OFFLINE = "The stream is offline"
TOKENS = """
    from fanout import Reject
    def on_play(request):
        if request.query.get("token") != "a b":
            raise Reject("<b>buy a ticket</b>")
"""


def test_it_waits_for_the_stream_and_follows_its_publishers(serve, page):
    server = serve()
    assert page.goto(server.http("live/show")).status == 404
    expect(page.get_by_role("status")).to_contain_text(OFFLINE)
    first = on_air(server)
    assert_plays(page, SMALL)
    viewer = server.only("viewer").id
    first.close()
    expect(page.get_by_role("status")).to_contain_text(OFFLINE)
    second = on_air(server, LARGE)
    assert_plays(page, LARGE)
    expect(page.locator("#badge")).to_have_text("Live")
    assert server.only("viewer").id == viewer
    second.close()
    on_air(server, video=None)  # other tracks, for which the server ends the response
    expect(page.get_by_role("status")).to_contain_text("Sound only")
    assert_plays(page, (0, 0))


def test_it_jumps_gaps_and_backlogs_and_keeps_only_the_recent_past(serve, page):
    server, flv = serve(), media.clip(seconds=60)
    first = media.AvPublisher(server.url(), flv)
    first.send(until_ms=900)
    until(lambda: server.top().streams)
    page.goto(server.http("live/show"))
    until(lambda: read(page, "video.currentTime") > 1)
    first.close()
    until(lambda: not server.top().streams)
    second = media.AvPublisher(server.url(), flv)  # whose B-frames leave a gap
    second.send(until_ms=2000)
    until(lambda: read(page, "video.buffered.length") > 1)
    until(lambda: read(page, "video.currentTime > video.buffered.start(1)"))
    second.send(until_ms=58_000)
    until(lambda: read(page, "video.currentTime > 50 && video.buffered.start(0) > 15"))
    second.close()


def test_it_works_by_keyboard_in_a_frame_on_another_site(serve, page, other_site):
    server = serve("--allow-origins", other_site)
    on_air(server)
    page.goto(other_site)
    page.set_content(f"<iframe src='{server.http('live/show')}'></iframe>")
    frame = page.frame_locator("iframe")
    assert_plays(frame, SMALL)
    assert read(frame, "video.muted")
    frame.get_by_role("button", name="Turn sound on").press("Enter")
    expect(frame.get_by_role("button", name="Mute")).to_be_visible()
    page.keyboard.press("k")
    expect(frame.get_by_role("status")).to_contain_text("Paused")
    until(lambda: not server.actors("viewer"))
    page.keyboard.press("k")
    assert_plays(frame, SMALL)
    assert not read(frame, "video.muted")


def test_it_passes_its_query_on_and_shows_a_refusal_as_text(serve, page, write):
    server = serve("--handlers", write(TOKENS))
    on_air(server)
    page.goto(server.http("live/show?token=wrong"))
    expect(page.locator("#detail")).to_have_text("<b>buy a ticket</b>")
    page.goto(server.http("live/show?token=a%20b"))
    assert_plays(page, SMALL)


def test_it_names_the_codecs_that_the_browser_lacks(serve, page):
    server = serve()
    on_air(server)
    page.add_init_script("MediaSource.isTypeSupported = () => false")
    page.goto(server.http("live/show"))
    expect(page.locator("#detail")).to_contain_text("avc1.64000b, mp4a.40.2")
    until(lambda: not server.actors("viewer"))


def test_it_says_why_intra_refresh_does_not_play(serve, page, monkeypatch):
    options = {"tune": "zerolatency", "x264-params": "intra-refresh=1"}
    monkeypatch.setitem(media.VIDEO_OPTIONS, "libx264", options)
    server, flv = serve(), media.clip.__wrapped__(seconds=60)
    LivePublisher(server, flv)
    until(lambda: any(row.key_frame_interval for row in server.streams().values()))
    page.goto(server.http("live/show"))
    says_why = "document.body.innerText.includes('intra-refresh')"
    until(lambda: read(page, f"{says_why} || video.currentTime > 2"), 40)


def test_without_media_source_it_plays_hls(serve, page):
    server = serve()
    on_air(server)
    page.add_init_script("delete window.MediaSource; delete window.ManagedMediaSource")
    page.goto(server.http("live/show"))
    assert_plays(page, SMALL)
    assert "media.m3u8" in read(page, "video.src")
    assert len(server.actors("viewer")) == 1
