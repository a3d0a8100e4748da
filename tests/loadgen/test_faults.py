import time

import pytest

from tests.loadgen.proxy import Proxy
from tests.loadgen.support import faults, loadgen
from tests.support.programs import fanout


@pytest.mark.alone
def test_each_fault_is_counted_for_just_the_viewers_that_met_it(serve):
    def meddle(viewer, body):
        if viewer in (1, 2):
            return None
        if viewer in (3, 4, 5):
            return body[:-9] + bytes([body[-9] ^ 1]) + body[-8:]
        if viewer in (6, 7, 8, 9):
            raise EOFError
        if viewer == 10:
            time.sleep(1.6)
        return body

    _, report = loadgen(Proxy(serve(), meddle).url, "--publish --viewers 16 --duration 4")
    assert faults(report) == {
        "gaps": 2,
        "lost_frames": 2,
        "corrupt": 3,
        "dropped": 4,
        "rebuffers": 1,
    }
    assert report["joined"] == 16
    assert report["drop_reasons"] == {"the server closed the connection": 4}
    assert report["delay_max_ms"] >= 1600
    assert report["rebuffer_seconds"] >= 0.5


def test_a_stall_that_outlasts_the_run_cannot_hide(serve):
    proxy = Proxy(serve(), lambda viewer, body: time.sleep(20 * (viewer < 2)) or body)
    status, report = loadgen(proxy.url, "--publish --viewers 4 --duration 3.5 --max-p99 1000")
    assert faults(report) == {"rebuffers": 2, "starved": 2}
    assert "--max-p99" in report["broken_thresholds"][0]
    assert status == (1 if report["valid"] else 3)


def test_a_decoder_notices_a_broken_picture(serve):
    proxy = Proxy(serve(), lambda viewer, body: body[:70])
    _, report = loadgen(proxy.url, "--publish --viewers 1 --decode 1 --duration 2.5")
    assert report["decode_errors"] >= 1
    assert report["corrupt"] == 1


def test_only_the_publisher_sends_the_key_and_nothing_shows_it(serve, tmp_path):
    key = "a-long-random-text"
    (config := tmp_path / "fanout.toml").write_text(f'[keys]\n"live/show" = "{key}"')
    proxy, page = Proxy(serve("--config", config), lambda viewer, body: body), tmp_path / "r.html"
    flags = ["--publish", "--viewers", 2, "--duration", 0.5, "--report", page]
    result = fanout("loadgen", f"{proxy.url}?key={key}&token=7", *flags)
    assert "First key frame" in result.stdout
    assert page.read_text().count("<svg") == 4
    assert key not in result.stdout + result.stderr + page.read_text()
    assert [key.encode() in proxy.requests[number] for number in (-1, 0, 1)] == [True, False, False]
    assert b"show?token=7" in proxy.requests[0]
