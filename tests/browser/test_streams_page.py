"""The admin listener's list of streams."""

import re

from playwright.sync_api import expect

from tests.browser.support import on_air
from tests.support.clients import Publisher

HOSTILE = "../<img src=x onerror=alert(1)>\"'&amp;#%41.ts"


def open_list(serve, page):
    server = serve("--admin", "127.0.0.1:0", "--grace", 0)
    page.goto(re.search(r"Streams +(\S+)", server.log)[1])
    return server


def test_it_follows_the_streams_by_itself(serve, page):
    server = open_list(serve, page)
    expect(page.get_by_text("Nothing is on air")).to_be_visible()
    publisher = on_air(server)
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"H\.264 \+ AAC\s+\d+ kbit/s"))
    links = page.locator("tbody a").evaluate_all("links => links.map(link => link.href)")
    assert links == [server.http(f"live/show{end}") for end in ("", ".m3u8", ".mp4", ".flv", ".ts")]
    publisher.close()
    expect(page.get_by_text("Nothing is on air")).to_be_visible()
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_wildcard_address_gives_way_to_the_pages_own_host(serve, page):
    streams = [{"name": "a/b", "on_air": True, "viewers": 0}]
    page.route(
        "**/streams", lambda call: call.fulfill(json={"streams": streams, "http": "[::]:81"})
    )
    open_list(serve, page)
    expect(page.get_by_role("link", name="a/b")).to_have_attribute(
        "href", "http://127.0.0.1:81/a/b"
    )


def test_a_hostile_name_stays_text_here_and_in_the_player(serve, page):
    server = open_list(serve, page)
    Publisher(server, HOSTILE).send_pictures(1)
    link = page.get_by_role("link", name=f"live/{HOSTILE}", exact=True)
    expect(link).to_be_visible()
    assert page.locator("img").count() == 0
    with page.expect_navigation() as navigation:
        link.click()
    assert navigation.value.status == 200
    expect(page.locator("h1")).to_have_text(f"live/{HOSTILE}")
    assert page.locator("img").count() == 0


def test_off_loopback_it_asks_for_the_api_token(serve, page):
    server = serve("--admin", "0.0.0.0:0", "--api-token", "a+b/c=", "--workers", 1)
    page.goto(f"http://127.0.0.1:{server.admin_port}/")
    for token, expected in [
        ("wrong", "did not accept that token"),
        (" a+b/c= ", "Nothing is on air"),
    ]:
        page.get_by_label("API token").fill(token)
        page.get_by_role("button", name="Show streams").click()
        expect(page.get_by_text(expected)).to_be_visible()
    expect(page.get_by_label("API token")).to_be_hidden()
