"""Recordings over HTTP."""

import contextlib
import os
import shutil
import signal
from http.client import HTTPConnection, IncompleteRead

import pytest

from tests.recording.support import (
    assert_ffmpeg_decodes,
    completed,
    disk_processes,
    pictures,
    publish,
)
from tests.support import media
from tests.support.waiting import until

FILE = "2027-01-02T19-30-00.120Z.mp4"


def recorded(server, folder, name="live/show"):
    publish(server, media.clip(seconds=20), name)
    (path,) = completed(folder / name)
    return path, f"/{name}.rec/{path.name}"


def test_a_recording_is_served_whole_and_in_ranges_on_one_connection(serve, tmp_path):
    server = serve("--record", tmp_path, "--serve-recordings")
    path, url = recorded(server, tmp_path)
    data = path.read_bytes()
    size = len(data)
    cases = [
        ({}, 200, None, data),
        ({"Range": "bytes=0-0"}, 206, f"0-0/{size}", data[:1]),
        ({"Range": "bytes=7-300000"}, 206, f"7-300000/{size}", data[7:300_001]),
        ({"Range": "bytes=100-"}, 206, f"100-{size - 1}/{size}", data[100:]),
        ({"Range": "bytes=-16"}, 206, f"{size - 16}-{size - 1}/{size}", data[-16:]),
        ({"Range": f"bytes=5-{'9' * 25}"}, 206, f"5-{size - 1}/{size}", data[5:]),
        ({"Range": f"bytes={size}-"}, 416, f"*/{size}", b"that is past the end\n"),
        ({"Range": "bytes=9-3"}, 200, None, data),
        ({"Range": "bytes=0-1,5-6"}, 200, None, data),
        ({"Range": "bytes=0-1", "If-Range": '"old"'}, 200, None, data),
    ]
    with contextlib.closing(HTTPConnection("127.0.0.1", server.http_port, 20)) as connection:
        connection.request("HEAD", url)
        head = connection.getresponse()
        assert (head.headers["Content-Length"], head.read()) == (str(size), b"")
        for headers, status, span, body in cases:
            connection.request("GET", url, headers=headers)
            response = connection.getresponse()
            assert (response.status, response.read()) == (status, body), headers
            assert response.headers["Content-Range"] == (span and f"bytes {span}")
    assert pictures(server.http(url[1:])) == pictures(media.clip(seconds=20))
    assert assert_ffmpeg_decodes(server.http(url[1:])) > 500


def test_only_our_own_files_are_served_and_only_to_whom_on_play_admits(serve, write, tmp_path):
    write("""
        from fanout import Reject

        def on_play(request):
            if request.name == "live/secret" and request.query != {"pass": request.protocol}:
                raise Reject("members only")
    """)
    root, config = tmp_path / "root", 'record = "root"\nhandlers = "handlers.py"\n'
    server = serve("--config", write(config, "fanout.toml"))
    (secret, secret_url), (path, url) = (
        recorded(server, root, "live/secret"),
        recorded(server, root),
    )
    assert server.get(url).status == 404
    write(config + "serve_recordings = true", "fanout.toml")
    server.run("reload")
    assert server.get(url).body == path.read_bytes()
    assert server.get(secret_url).status == server.get(f"/live/secret.rec/{FILE}").status == 403
    assert server.get(f"{secret_url}?pass=recording").body == secret.read_bytes()

    (path.parent / FILE).write_text("someone else's")
    os.mkfifo(path.parent / FILE.replace("120", "121"))
    (path.parent / FILE.replace("120", "122")).symlink_to(secret)
    shutil.copytree(secret.parent, root / "live" / "SECRET")  # as a disk that ignores case has it
    (root / "live" / "link").symlink_to(secret.parent)
    for wrong in [
        *(f"/live/show.rec/{FILE.replace('120', ms)}" for ms in ("120", "121", "122", "123")),
        *(
            f"/live/{name}.rec/{secret.name}"
            for name in ("SECRET", "link", "show/../secret", "%00")
        ),
        f"/live/show.rec/../secret/{secret.name}",
        f"/live/show.rec/%2e%2e%2fsecret%2f{secret.name}",
        f"/live/secret/{secret.name}",
    ]:
        assert server.get(wrong).status == 404, wrong
    assert path.name.encode() not in server.get("/live/show.rec/").body


def test_a_download_counts_as_sent_and_can_be_kicked(serve, tmp_path):
    server = serve("--record", tmp_path, "--serve-recordings", "--admin", "127.0.0.1:0")
    path, url = recorded(server, tmp_path)
    os.truncate(path, 1 << 30)
    with contextlib.closing(HTTPConnection("127.0.0.1", server.http_port, 20)) as connection:
        connection.request("GET", url)
        response = connection.getresponse()
        response.read(1 << 20)
        until(lambda: server.metrics()["fanout_sent_bytes_total"].value >= 1 << 20)
        server.run("kick", server.only("http").id, "--block", 60)
        with pytest.raises(IncompleteRead):
            response.read()
    assert server.get(url).status == 403


def test_a_stalled_disk_fails_downloads_and_nothing_else(serve, tmp_path):
    server = serve("--record", tmp_path, "--serve-recordings", "--workers", 1)
    path, url = recorded(server, tmp_path)
    server.plant(0, "import fanout.recording.disk as disk; disk.READ_TIMEOUT = 0.5")
    (disk,) = disk_processes(server)
    os.kill(disk, signal.SIGSTOP)
    try:
        assert server.get(url).status == 503
        assert server.get("/healthz").status == 200
    finally:
        os.kill(disk, signal.SIGCONT)
    server.plant(0, "import fanout.recording.disk as disk; disk.READ_TIMEOUT = 15")
    assert server.get(url).body == path.read_bytes()
