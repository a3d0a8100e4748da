import contextlib
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanout.errors import PeerError, UserError
from fanout.media.frame import Frame
from fanout.rtmp.client import Client, StatusError
from loadgen.capacity import find_limit
from loadgen.checker import Checker
from loadgen.formats.rtmp import Rtmp
from loadgen.marks import DAMAGED, MAGIC, Template, read_mark
from loadgen.target import Target
from loadgen.trail import ALONE, Trail
from tests.support import wire

ANSWER = b"\3" + bytes(3072)
FRAMES = st.tuples(st.sampled_from([8, 9]), st.integers(0, 40), st.integers(8, 300), st.booleans())


def marked(kind, number, size=40):
    body = wire.video(number, True, size) if kind == wire.VIDEO else wire.audio(number)
    return Template(Frame(kind, 0, body)).fill(number, 1000 + number)


def watch(reads, trail):
    checker, place, media, seen = Checker(Rtmp("live", "", "show"), trail, True, 0), ALONE, 0, []
    for data in reads:
        step = place.steps.get(len(data))
        if step is None or step.data != data:
            step = checker.read(data, place, media, may_share=True)
        place, media = step.place, media + step.advance
        seen.append((step.planned, step.gaps, step.corrupt, media))
    return seen


def viewer_reads(frames, clock, cuts):
    numbers, data = {8: 0, 9: 0}, b""
    anchors = b"".join(wire.message(kind, clock, marked(kind, 0), channel=kind) for kind in numbers)
    for kind, step, size, is_anchor in frames:
        numbers[kind] += 1 + (step == 7)
        body, form = marked(kind, numbers[kind], size), int(not (is_anchor and step % 4 == 0))
        data += wire.message(kind, step if form else 600 + step, body, form=form, channel=kind)
    edges = sorted({0, len(data), *(cut % len(data) for cut in cuts)})
    return [ANSWER + anchors, *(data[start:end] for start, end in pairwise(edges))]


@given(st.lists(FRAMES, min_size=1, max_size=20), st.lists(st.integers(0, 9999), max_size=20))
def test_following_other_viewers_gives_what_parsing_alone_gives(frames, cuts):
    trail = Trail()
    for clock, own_cuts in ((0, cuts), (500, cuts), (90, cuts[1:]), (0, cuts[:-1])):
        reads = viewer_reads(frames, clock, own_cuts)
        assert watch(reads, trail) == watch(reads, None)


@pytest.mark.parametrize(("planned", "gaps"), [(5000, 0), (1000, 1)])
def test_numbers_may_start_again_in_a_later_run_but_not_repeat(planned, gaps):
    again = Template(Frame(9, 0, wire.video(0, True, 40))).fill(0, planned)
    frames = [wire.message(9, 0, body) for body in (marked(9, 7), again)]
    assert len(watch([ANSWER + b"".join(frames)], None)[0][1]) == gaps


def test_viewers_with_different_clocks_parse_the_same_bytes_once():
    trail, steps = Trail(), []
    for clock in (0, 70_000):
        anchors, first = viewer_reads([(9, 33, 40, False), (8, 23, 40, False)], clock, [])
        checker = Checker(Rtmp("live", "", "show"), trail, True, 0)
        checker.read(anchors, ALONE, 0, True)
        steps.append(checker.read(first, ALONE, 0, True))
    second = wire.message(9, 33, marked(9, 2), form=1, channel=9)
    shared = checker.read(second, steps[1].place, 33, True)
    assert steps[0].place.steps == {len(second): shared}


@given(st.sampled_from([8, 9]), st.integers(0, 999), st.integers(1, 255))
def test_any_changed_byte_after_the_marks_start_shows(kind, at, flip):
    data = bytearray(marked(kind, 5))
    assert read_mark(bytes(data)) == (5, 1005)
    start = data.find(MAGIC) + len(MAGIC)
    data[start + at % (len(data) - start)] ^= flip
    assert read_mark(bytes(data)) is DAMAGED


@given(st.sampled_from([1, 4, 17, 18, 20, 22]), st.binary(max_size=60), st.binary(max_size=60))
def test_a_servers_nonsense_never_starts_a_client_or_crashes_it(type, body, trailing):
    client = Client(app="live")
    with contextlib.suppress(PeerError, StatusError):
        client.feed(ANSWER + wire.message(type, 0, body) + trailing)
        client.read([])
    assert not client.started


@pytest.mark.parametrize("path", ["live/show?key=s3", "live?key=s3/show", "live/show/?k%65y=s3"])
def test_the_key_is_found_wherever_it_is(path):
    target = Target.parse(f"rtmp://studio/{path}")
    assert str(target) == "rtmp://studio:1935/live/show"
    assert (target.stream(3, 9), target.for_viewers().stream(0, 1)) == ("show3?key=s3", "show")
    assert target.safe("bad s3\x1b[2J") == "bad ***\\x1b[2J"


@pytest.mark.parametrize(
    "url", ["http://a/b", "rtmp://a", "rtmp://a:x/b", "rtmp://[/b", "rtmps://a:443/b/c", ""]
)
def test_other_urls_are_refused(url):
    with pytest.raises(UserError, match="expected a URL"):
        Target.parse(url)


@pytest.mark.parametrize("is_server", [True, False])
def test_the_search_closes_in_and_says_whose_limit_it_found(is_server):
    def trial(viewers):
        trouble = ["too many"] * (viewers > 730)
        return SimpleNamespace(
            joined=viewers,
            delay_p99_ms=1,
            error=None,
            interrupted=False,
            valid=is_server or not trouble,
            invalid_reasons=[] if is_server else trouble,
            broken_thresholds=trouble,
        )

    report = find_limit(trial, 100, 5000)
    assert 730 / 1.1 <= report.capacity.viewers == report.joined <= 730
    assert report.capacity.is_lower_bound != is_server
