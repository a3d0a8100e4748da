import http.server
import select
import socket
import threading

import pytest

from fanout.address import Address
from fanout.errors import PeerError
from loadgen.bench.servers import HLS_SERVERS
from loadgen.formats.boxes import spans
from loadgen.hls.fetcher import USUAL_HEAD, Fetcher, Url
from loadgen.hls.player import READ_SIZE
from loadgen.hls.playlist import parse
from loadgen.hls.rendition import Rendition
from loadgen.launch import running
from loadgen.target import Target
from tests.loadgen.support import faults, loadgen
from tests.loadgen.test_formats import marked
from tests.support.programs import need
from tests.support.waiting import until

URL = Url(Address("studio", 80), "/live/show.m3u8?token=7")


def listing(first, count, seconds=2):
    segments = "".join(f"#EXTINF:{seconds},\n{n}.m4s\n" for n in range(first, first + count))
    head = f"#EXT-X-TARGETDURATION:{max(1, round(seconds))}\n#EXT-X-MEDIA-SEQUENCE:{first}"
    return f'#EXTM3U\n{head}\n#EXT-X-MAP:URI="init.mp4"\n{segments}'.encode()


def test_a_player_starts_three_target_durations_back_and_polls_as_the_rfc_says():
    rendition = Rendition(URL)
    rendition.update(parse(listing(10**12, 6)), asked_at=100)
    assert [segment.sequence % 10 for segment in rendition.queue] == [3, 4, 5]
    assert (rendition.poll_at, rendition.start_delay) == (2100, 0)
    rendition.update(parse(listing(10**12, 6)), asked_at=2100)
    assert rendition.poll_at == 3100


def test_a_short_first_playlist_delays_the_start():
    rendition = Rendition(URL)
    rendition.update(parse(listing(0, 1)), asked_at=0)
    assert (len(rendition.queue), rendition.start_delay) == (1, 4000)


@pytest.mark.parametrize("reference", ["http://other/a.m4s", "//other/a.m4s", "https://studio/a"])
def test_a_server_cannot_send_the_load_elsewhere(reference):
    with pytest.raises(PeerError, match="another host"):
        URL.join(reference)


@pytest.mark.parametrize(
    "text", [b"<html>", b"#EXTM3U\na.ts", listing(0, 1).replace(b"2,", b"inf")]
)
def test_a_broken_playlist_is_refused(text):
    with pytest.raises(PeerError, match="playlist"):
        parse(text)


@pytest.fixture
def stalled_origin():
    """Sets a cookie by a redirect, has four short segments, loses one, and makes no more."""
    data, requests = marked("mp4"), []
    starts = [start for type, start, _, _ in spans(data) if type == b"moof"]
    files = {f"/in/{n}.m4s": data[starts[n] : starts[n + 1]] for n in (0, 1, 3)}
    files |= {"/in/init.mp4": data[: starts[0]], "/in/show.m3u8": listing(0, 4, 0.7)}

    class Origin(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            requests.append((self.path, self.client_address))
            body = files.get(self.path, b"")
            self.send_response((200 if body else 404) if self.headers["Cookie"] == "a=b" else 302)
            self.send_header("Location", "/in/show.m3u8")
            self.send_header("Set-Cookie", "a=b; Path=/")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = self.path == "/in/1.m4s"  # unannounced, as when it is idle

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Origin) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/show.m3u8", requests
        server.shutdown()


def test_a_player_follows_the_server_and_counts_what_it_lacks(stalled_origin):
    url, requests = stalled_origin
    _, report = loadgen(url, "--viewers 1 --duration 2")
    paths = [path.removeprefix("/in/") for path, _ in requests]
    assert paths[:3] == ["/show.m3u8", "show.m3u8", "init.mp4"]
    assert [path for path in paths if "m4s" in path] == ["0.m4s", "1.m4s", "2.m4s", "3.m4s"]
    assert len({client for _, client in requests}) == 2
    assert (report["joined"], report["dropped"], report["gaps"], report["rebuffers"]) == (
        1,
        0,
        2,
        1,
    )


def test_mediamtx_is_played_with_its_audio_rendition():
    need("mediamtx")
    with running(HLS_SERVERS["mediamtx"]) as server:
        flags = f"--viewers 6 --decode 1 --duration 1 --publish-to {server.target('show')}"
        _, report = loadgen(str(server.target("show", "hls")), flags)
    assert (faults(report), report["joined"], report["decode_errors"]) == ({}, 6, 0)
    assert report["decoded"] > 50


@pytest.mark.parametrize("skims", [False, True])
def test_a_fetcher_finds_the_end_of_each_body_also_when_it_skims(skims):
    bodies = [b"", b"short", bytes(range(256)) * 4, bytes(range(251)) * 4000]
    buffer = memoryview(bytearray(READ_SIZE))

    def answer(listener):
        with listener.accept()[0] as client:
            for body in bodies:
                client.recv(4096)
                client.sendall(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
                )

    with socket.create_server(("127.0.0.1", 0)) as listener, select.epoll() as poller:
        threading.Thread(target=answer, args=[listener], daemon=True).start()
        target = Target.parse(f"http://127.0.0.1:{listener.getsockname()[1]}/a/b.m3u8").resolved()
        fetcher = Fetcher(poller, target, is_narrow=False)
        for body in bodies:
            fetcher.get(Url(target.address, "/0.m4s"), skims)
            response, kept = until(lambda: fetcher.read(buffer))
            assert int(response.headers["content-length"]) == len(body)
            assert body.startswith(kept)
            assert len(kept) < USUAL_HEAD if skims else kept == body
        fetcher.close()
