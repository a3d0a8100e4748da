import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from loadgen.bench.chromium import chromium
from tests.support.programs import need

HERE = Path(__file__).parent
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    """Not for longer: while Playwright runs, no other test can start an asyncio loop."""
    need("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if a script threw, or did what the page's policy forbids."""
    faults = []
    with browser.new_context(viewport={"width": 640, "height": 360}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def other_site():
    """The origin of a site that serves this folder."""
    handler = functools.partial(QuietHandler, directory=HERE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.fixture
def players(page, other_site):
    """The other site's page, which has hls.js and mpegts.js."""
    if not (HERE / "node_modules").exists():
        pytest.skip("hls.js and mpegts.js are not installed: `make test` does that, with npm")
    page.goto(f"{other_site}/players.html")
    return page
