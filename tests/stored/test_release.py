"""Files that release 0.1.0 wrote still work. Never regenerate them with newer code."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from tests.recording.support import pictures
from tests.support.clients import Publisher

FIXTURES = Path(__file__).parent / "0.1.0"
KEYS = {
    "show": "e088ffc56d0da56f71def1529183b5df",
    "other": "3a8a7f8628b9d39550f96d8025b7c88d",
}
"""As that release's `fanout key live/NAME` printed them, after one rotation of live/show."""
REVOKED_KEY = "1527d71237319d7f803419feb0790238"
FILE_NAME = "2027-01-08T12-34-06.765Z.mp4"
FILE_SIZE, FILE_SHA256 = 23_935, "e0c500d2ff70bc42eaccde202605c7506136e443789598d6dd6cf5e422bbb79d"


@pytest.fixture
def recording(tmp_path):
    shutil.copytree(FIXTURES / "recordings", tmp_path / "recordings")
    return tmp_path / "recordings/live/show" / FILE_NAME


def test_a_stored_secret_gives_the_same_keys(serve, tmp_path):
    Path(shutil.copy(FIXTURES / "keys.json", tmp_path)).chmod(0o600)
    server = serve("--state-dir", tmp_path, "--require-key", "--workers", 1)
    for name, key in KEYS.items():
        assert f"Stream Key: {name}?key={key}\n" in server.run("key", f"live/{name}")
    codes = [Publisher(server, f"show?key={k}").answer["code"] for k in (REVOKED_KEY, KEYS["show"])]
    assert codes == ["NetStream.Publish.BadName", "NetStream.Publish.Start"]
    assert (tmp_path / "keys.json").read_bytes() == (FIXTURES / "keys.json").read_bytes()


def test_a_stored_recording_is_served_unchanged(serve, recording):
    server = serve("--record", recording.parents[2], "--serve-recordings", "--workers", 1)
    url = f"/live/show.rec/{FILE_NAME}"
    whole, partial = server.get(url), server.get(url, Range="bytes=20-9999")
    assert (whole.status, hashlib.sha256(whole.body).hexdigest()) == (200, FILE_SHA256)
    assert (partial.status, partial.body) == (206, whole.body[20:10_000])
    assert partial.headers["Content-Range"] == f"bytes 20-9999/{FILE_SIZE}"
    assert len(pictures(whole.body)) == 75


@pytest.mark.parametrize("limit", [("--record-keep", 1), ("--record-max-size", 1e-5)])
def test_retention_recognizes_a_stored_recording(serve, recording, limit):
    os.utime(recording, (0, 0))
    serve("--record", recording.parents[2], *limit, "--workers", 1).logs("deleted 1 recording")
    assert not recording.exists()
