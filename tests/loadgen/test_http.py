from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.loadgen.support import assert_refusal, faults, loadgen
from tests.support.programs import fanout

ENDINGS = ("flv", "ts", "mp4", "m3u8")


def test_each_format_carries_every_frame_to_a_mixed_audience(serve):
    server = serve()

    def watch(ending):
        flags = "--viewers 12 --slow 1 --frozen 1 --decode 1 --churn 1 --duration 2.5 --buffer 3"
        inlet = "--publish-to", server.url(f"live/{ending}")
        return loadgen(server.http(f"live/{ending}.{ending}"), flags, *inlet)[1]

    with ThreadPoolExecutor() as pool:
        for report in pool.map(watch, ENDINGS):
            assert (faults(report), report["decode_errors"]) == ({}, 0), report["url"]
            assert min(report["decoded"], report["left"], report["delay_p50_ms"]) > 0
            assert report["impaired"]["joined"] >= 2
            assert report["impaired"]["corrupt"] == report["impaired"]["dropped"] == 0


def test_a_missing_stream_ends_the_run(serve):
    server = serve()
    for ending in ("flv", "m3u8"):
        assert_refusal(fanout("loadgen", server.http(f"live/none.{ending}")), "HTTP 404")


@pytest.mark.parametrize("flags", ["--publish", "--publish-to http://127.0.0.1:1/live/show.ts"])
def test_publishing_needs_an_rtmp_url(flags):
    result = fanout("loadgen", "http://127.0.0.1:1/live/show.flv", *flags.split())
    assert_refusal(result, "needs an RTMP URL")
