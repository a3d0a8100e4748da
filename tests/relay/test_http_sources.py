"""HTTP and HTTPS sources, against local web servers."""

import base64
import gzip
import hashlib
import io
import os
import resource
import signal
import subprocess
import threading
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

import pytest

from tests.relay.test_sources import convert
from tests.relay.web_server import WebServer
from tests.support import media
from tests.support.peers import self_signed
from tests.support.programs import need
from tests.support.waiting import until

USERINFO = "operator:SECRET%2F%40%C3%A9@"
AUTHORIZATION = "Basic " + base64.b64encode("operator:SECRET/@é".encode()).decode()
KEY, IV = bytes(range(16)), bytes(range(16, 32))


@pytest.fixture
def http():
    with WebServer() as server:
        yield server


@pytest.fixture
def https(tmp_path_factory, monkeypatch):
    certificate, key = self_signed(tmp_path_factory.mktemp("trusted"))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with WebServer(certificate, key) as server:
        yield server


@pytest.fixture
def untrusted_https(tmp_path_factory):
    with WebServer(*self_signed(tmp_path_factory.mktemp("untrusted"))) as server:
        yield server


@pytest.fixture
def segment(tmp_path):
    return convert(media.clip(), tmp_path / "clip.ts").read_bytes()


@pytest.fixture
def start_sources(configured):
    """Starts a server with one stream, `live/NAME`, for each `NAME=url`."""

    def start(wrapper=(), **urls):
        tables = (f'[streams."live/{name}"]\nsource = "{url}"\n' for name, url in urls.items())
        return configured("".join(tables), "--workers", 1, wrapper=wrapper)

    return start


def make_playlist(*lines, is_live=False):
    entries = [line if line.startswith("#") else f"#EXTINF:4,\n{line}" for line in lines]
    end = [] if is_live else ["#EXT-X-ENDLIST"]
    return "\n".join(["#EXTM3U", "#EXT-X-TARGETDURATION:4", *entries, *end, ""]).encode()


def make_multivariant_playlist(*urls):
    return b"#EXTM3U\n" + "".join(f"#EXT-X-STREAM-INF:BANDWIDTH=1\n{u}\n" for u in urls).encode()


def redirect_to(url):
    return lambda request: request.send_status(302, {"Location": url})


def require_basic_auth(body):
    def respond(request):
        if request.headers["Authorization"] == AUTHORIZATION:
            request.send_body(body)
        else:
            request.send_status(401, {"WWW-Authenticate": 'Basic realm="camera"'})

    return respond


def add_credentials(url, userinfo=USERINFO):
    return url.replace("://", f"://{userinfo}")


def encrypt_segment(segment):
    command = [need("openssl"), "aes-128-cbc", "-K", KEY.hex(), "-iv", IV.hex()]
    return subprocess.run(command, input=segment, capture_output=True, check=True).stdout


def make_key_tag(url):
    return f'#EXT-X-KEY:METHOD=AES-128,URI="{url}",IV=0x{IV.hex()}'


def assert_sources_play(server, names):
    """Each delivers 30 consecutive video frames of the clip, which is more than a GOP."""
    expected = [
        checksum for checksum, _ in media.AvViewer(io.BytesIO(media.clip())).finish().pictures
    ]
    viewers = {name: media.AvViewer(server.url(f"live/{name}")) for name in names}
    for name, viewer in viewers.items():
        until(lambda viewer=viewer: len(viewer.pictures) >= 30 or not viewer.is_alive(), 30)
        checksums = [checksum for checksum, _ in viewer.pictures[:30]]
        assert len(checksums) == 30, (name, server.relays(f"live/{name}"))
        assert set(checksums) <= set(expected), name


def get_errors(server, names):
    return {name: server.relay("failing", f"live/{name}").error for name in names}


def list_child_processes(pid):
    """Zombies too."""
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def count_descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def test_a_refused_playlist_reload_is_retried_and_shows_the_status(start_sources, http, segment):
    def respond(request):
        if len(http.get_header_values(request.path, "Host")) % 2:
            request.send_body(make_playlist("clip.ts", is_live=True).replace(b":4", b":1"))
        else:
            request.send_status(403)

    http.add_route("/clip.ts", segment)
    server = start_sources(show=http.add_route("/SECRET.m3u8", respond))
    assert until(lambda: server.relays() and server.relays()[0].error) == (
        "it answered HTTP 403 Forbidden"
    )
    until(lambda: server.log.count("source of live/show is up") == 2)
    assert "SECRET" not in server.log


def test_an_abort_names_its_signal_and_leaves_nothing(
    start_sources, http, segment, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONFAULTHANDLER", "1")  # prints on an abort, as a C library may
    core_limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    http.add_route("/clip.ts", segment)
    url = http.add_route("/show.m3u8", make_playlist(*["clip.ts"] * 20))
    server = start_sources([need("prlimit"), f"--core={core_limit}"], show=add_credentials(url))
    server.relay("up")
    worker_pid = server.worker_pid(0)
    descriptor_count, (reader_pid,) = (
        count_descriptors(worker_pid),
        list_child_processes(worker_pid),
    )
    os.kill(reader_pid, signal.SIGABRT)
    until(lambda: server.log.count("source of live/show is up") == 2)
    assert server.relay("up").error == "the process that reads it was killed by SIGABRT"
    assert len(list_child_processes(worker_pid)) == 1
    until(lambda: count_descriptors(worker_pid) == descriptor_count)
    assert list(tmp_path.glob("core*")) == []
    assert "Fatal" not in server.log


def test_certificates_are_verified_behind_plain_http(start_sources, http, untrusted_https, segment):
    segment_url = untrusted_https.add_route("/clip.ts", segment)
    playlist_url = untrusted_https.add_route("/show.m3u8", make_playlist("clip.ts"))
    http.add_route("/clip.ts", segment)
    http.add_route("/moved.ts", redirect_to(segment_url))
    urls = {
        "segment": http.add_route("/a.m3u8", make_playlist(segment_url)),
        "variant": http.add_route("/b.m3u8", make_multivariant_playlist(playlist_url)),
        "key": http.add_route("/c.m3u8", make_playlist(make_key_tag(segment_url), "clip.ts")),
        "redirected_segment": http.add_route("/d.m3u8", make_playlist("moved.ts")),
        "redirected_playlist": http.add_route("/e.m3u8", redirect_to(playlist_url)),
    }
    errors = get_errors(start_sources(**urls), urls)
    assert untrusted_https.requests == []
    assert errors == dict.fromkeys(urls, "its certificate is not trusted: self-signed certificate")


def test_a_downgrade_to_http_is_refused(start_sources, http, https, segment):
    segment_url = http.add_route("/clip.ts", segment)
    playlist_url = https.add_route("/a.m3u8", make_playlist(segment_url))
    playlists = {
        "segment": playlist_url,
        "key": https.add_route("/b.m3u8", make_playlist(make_key_tag(segment_url), "clip.ts")),
        "variant": http.add_route("/c.m3u8", make_multivariant_playlist(playlist_url)),
    }
    redirects = {
        "mpeg_ts": https.add_route("/moved.ts", redirect_to(segment_url)),
        "redirected_segment": https.add_route("/d.m3u8", make_playlist("moved.ts")),
    }
    errors = get_errors(start_sources(**playlists, **redirects), playlists | redirects)
    assert {path for path, _ in http.requests} == {"/c.m3u8"}
    cause = "an http:// URL: a downgrade from HTTPS is refused"
    assert errors == dict.fromkeys(playlists, f"its playlist names {cause}") | dict.fromkeys(
        redirects, f"it redirects to {cause}"
    )


def test_a_remote_source_cannot_name_files_or_other_protocols(
    start_sources, http, segment, tmp_path
):
    file_url, other_url = (tmp_path / "clip.ts").as_uri(), f"://127.0.0.1:{http.server_port}/x.ts"
    urls = {
        "file": http.add_route("/a.m3u8", make_playlist(file_url)),
        "key": http.add_route("/b.m3u8", make_playlist(make_key_tag(file_url), "clip.ts")),
        "tcp": http.add_route("/c.m3u8", make_playlist(f"tcp{other_url}")),
        "redirect": http.add_route("/d.ts", redirect_to(f"ftp{other_url}")),
    }
    concat_url = http.add_route("/list", b"ffconcat version 1.0\nfile clip.ts\n")
    http.add_route("/clip.ts", segment)
    server = start_sources(**urls, concat=concat_url)
    for name, error in get_errors(server, urls).items():
        assert error.endswith("a URL whose scheme is neither http nor https"), name
    server.relay("failing", "live/concat")
    assert "is up" not in server.log


def test_credentials_go_only_to_their_origin(start_sources, http, https, segment):
    public_url = https.add_route("/public.ts", segment)
    urls = {
        "mpeg_ts": https.add_route("/clip.ts", require_basic_auth(segment)),
        "hls": https.add_route("/a.m3u8", require_basic_auth(make_playlist("clip.ts"))),
        "other_origin": http.add_route("/b.m3u8", require_basic_auth(make_playlist(public_url))),
        "redirect": http.add_route("/c.ts", redirect_to(public_url)),
    }
    server = start_sources(
        **{name: add_credentials(url) for name, url in urls.items()},
        wrong=add_credentials(https.add_route("/d.ts", require_basic_auth(b"")), "a:SECRET@"),
        challenged=add_credentials(http.add_route("/e.ts", redirect_to(f"{https.url}/d.ts"))),
    )
    assert set(get_errors(server, ["wrong", "challenged"]).values()) == {
        "it answered HTTP 401 Unauthorized"
    }
    assert_sources_play(server, urls)
    assert set(https.get_header_values("/public.ts", "Authorization")) == {None}
    assert AUTHORIZATION not in https.get_header_values("/d.ts", "Authorization")
    relay = server.relays("live/wrong")[0]
    output = server.log + server.run("streams") + server.run("inspect", relay.id)
    assert "SECRET" not in output
    assert "operator" not in output


def test_encrypted_hls_plays_over_https(start_sources, https, segment):
    https.add_route("/key", KEY)
    https.add_route("/clip.ts", encrypt_segment(segment))
    url = https.add_route("/a.m3u8", make_playlist(make_key_tag("key"), "clip.ts"))
    assert_sources_play(start_sources(show=url), ["show"])


def test_hls_features_over_plain_http(start_sources, http, segment):
    def require_cookie(request):
        request.send_body(segment if request.headers["Cookie"] == "session=1" else b"")

    def set_cookie(request):
        headers = {"Set-Cookie": "session=1; Path=/", "Content-Encoding": "gzip"}
        request.send_status(200, headers, gzip.compress(make_playlist("private.ts")))

    http.routes |= {
        "/key": KEY,
        "/encrypted.ts": encrypt_segment(segment),
        "/private.ts": require_cookie,
        "/padded.ts": bytes(1000) + segment,
        "/moved.m3u8": redirect_to("/cdn/media.m3u8"),
        "/cdn/media.m3u8": make_playlist("missing.ts", "café 1.ts", "missing.ts"),
        "/cdn/caf%C3%A9%201.ts": segment,
    }
    first_size = 188 * 20
    ranges = [f"{first_size}@1000", f"{len(segment) - first_size}@{1000 + first_size}"]
    range_lines = [line for one in ranges for line in (f"#EXT-X-BYTERANGE:{one}", "padded.ts")]
    urls = {
        "encrypted": http.add_route("/a.m3u8", make_playlist(make_key_tag("key"), "encrypted.ts")),
        "byte_ranges": http.add_route("/c.m3u8", make_playlist(*range_lines)),
        "cookie": http.add_route("/d.m3u8", set_cookie),
        "variants": http.add_route(
            "/e.m3u8", make_multivariant_playlist("gone.m3u8", "moved.m3u8")
        ),
    }
    assert_sources_play(start_sources(**urls), urls)


def test_progressive_sources(start_sources, http, https, segment, tmp_path):
    is_finished = threading.Event()

    def send_endless(body, status_line=b"HTTP/1.0 200 OK"):
        def respond(request):
            request.wfile.write(status_line + b"\r\n\r\n" + body)
            is_finished.wait()

        return respond

    def require_digest_auth(request):
        def hash_fields(*fields):
            return hashlib.md5(":".join(fields).encode()).hexdigest()

        header = (request.headers["Authorization"] or "").removeprefix("Digest ")
        secret, target = hash_fields("a", "camera", "SECRET"), hash_fields("GET", request.path)
        if parse_keqv_list(parse_http_list(header)).get("response") == hash_fields(
            secret, "1", target
        ):
            request.send_body(segment)
        else:
            request.send_status(401, {"WWW-Authenticate": 'Digest realm="camera", nonce="1"'})

    mp4 = convert(media.clip(), tmp_path / "clip.mp4").read_bytes()
    assert mp4.index(b"moov") > mp4.index(b"mdat") + (64 << 10)  # so av has to seek
    urls = {
        "flv": https.add_route("/a.flv", send_endless(media.clip())),
        "mpeg_ts": https.add_route("/b.ts", send_endless(segment)),
        "shoutcast": http.add_route("/c", send_endless(segment, b"ICY 200 OK")),
        "mp4": http.add_route("/d.mp4", mp4),
        "digest": add_credentials(http.add_route("/e.ts", require_digest_auth), "a:SECRET@"),
    }
    try:
        assert_sources_play(start_sources(**urls), urls)
    finally:
        is_finished.set()
    assert http.get_header_values("/e.ts", "Authorization")[0] is None
