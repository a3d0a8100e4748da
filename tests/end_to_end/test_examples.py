import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

from tests.support.clients import Publisher, Viewer, numbers, refusal
from tests.support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_signed_urls(serve, monkeypatch):
    monkeypatch.setenv("PLAY_SECRET", "a test")
    server = serve("--handlers", EXAMPLES / "signed_urls.py")

    def link(seconds):
        command = [sys.executable, EXAMPLES / "signed_urls.py", "live/show", str(seconds)]
        return subprocess.check_output(command, text=True).strip().removeprefix("live/")

    assert refusal(server, link(60)) is None
    assert refusal(server, link(-60)) == "this link has expired"
    for forged in ("show", link(60).replace("show", "other"), link(60).replace("s=", "s=9")):
        assert refusal(server, forged) == "this link is not signed"


def test_webhook(serve, monkeypatch):
    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            facts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(int(facts["query"]["answer"]))
            self.send_header("Location", "/login")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        monkeypatch.setenv("AUTH_URL", f"http://127.0.0.1:{service.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        flags = ("--handlers", EXAMPLES / "webhook.py", "--handler-compute-limit", 5000)
        server = serve(*flags)
        assert [refusal(server, f"show?answer={code}") for code in (204, 302, 403, 500)] == [
            None,
            "you may not watch this stream",
            "you may not watch this stream",
            "your access cannot be checked just now",
        ]
        server.logs("AUTH_URL failed: status 500")
        service.shutdown()


def test_viewer_cap(serve):
    server = serve("--handlers", EXAMPLES / "viewer_cap.py", "--small-audience", 0)
    viewers = [Viewer(server, "rehearsal") for _ in range(3)]
    assert {refusal(server, "rehearsal") for _ in range(6)} == {"this stream is full"}
    assert refusal(server, "show") is None
    viewers[0].close()
    until(lambda: refusal(server, "rehearsal") is None)


def test_lower_bitrate(serve):
    server = serve("--handlers", EXAMPLES / "lower_bitrate.py", "--max-lag", 0.5)
    high, low = Publisher(server, "show"), Publisher(server, "show-720p")
    viewer = Viewer(server, receive_buffer=4096)
    server.settle()
    low.number = 1000
    low.send_pictures(3)
    high.send_pictures(50, size=20_000)
    until(lambda: [row.name for row in server.actors("viewer")] == ["live/show-720p"])
    pictures = viewer.pictures_up_to(1002)
    assert numbers(pictures) == [*range(len(pictures) - 3), 1000, 1001, 1002]
    assert {later.time - picture.time for picture, later in pairwise(pictures)} == {40}
