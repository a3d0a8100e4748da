import contextlib
import functools
import io
from itertools import pairwise

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanout.demo import SAMPLE_RATE
from fanout.errors import PeerError
from fanout.media.frame import Frame
from fanout.rtmp.client import StatusError
from loadgen.checker import Checker
from loadgen.continuous import CONTAINERS
from loadgen.decoder import Decoder
from loadgen.formats.download import Download
from loadgen.marks import MAGIC, SIZE, Template
from loadgen.plan import make_clip
from loadgen.trail import ALONE, Trail
from tests.support import media

FRAMES = 150
HEAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
CHUNKED_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
FRAGMENTS = {"movflags": "empty_moov+default_base_moof+skip_trailer", "frag_duration": "200000"}
MUXERS = {"ts": ("mpegts", {}), "mp4": ("mp4", FRAGMENTS), "flv": ("flv", {})}
each_container = pytest.mark.parametrize("container", CONTAINERS)
clip = functools.cache(make_clip)


def remuxed(flv, container):
    """By FFmpeg, whose idea of the format is not ours."""
    format, options = MUXERS[container]
    with (
        av.open(io.BytesIO(flv)) as source,
        av.open(out := io.BytesIO(), "w", format, options) as to,
    ):
        copies = [to.add_stream_from_template(track) for track in source.streams]
        for packet in source.demux():
            if packet.size:
                packet.stream = copies[packet.stream.index]
                to.mux(packet)
    return out.getvalue()


@functools.cache
def marked(container, without=None):
    frames, numbers = list(clip(150).headers), {8: 0, 9: 0}
    for frame in clip(150).frames[:FRAMES]:
        numbers[frame.kind] += 1
        if (frame.kind, numbers[frame.kind]) != without:
            data = Template(frame).fill(numbers[frame.kind], 1 + frame.time)
            frames.append(Frame(frame.kind, frame.time, data))
    flv = b"FLV\1\5\0\0\0\x09" + bytes(4)
    for frame in frames:
        tag = bytes([frame.kind]) + len(frame.data).to_bytes(3) + frame.time.to_bytes(3) + bytes(4)
        flv += tag + frame.data + (len(tag) + len(frame.data)).to_bytes(4)
    return remuxed(flv, container)


def watch(container, reads, trail=None, is_ours=True, on_frames=None):
    checker = Checker(Download("host", "/", CONTAINERS[container]()), trail, is_ours, 0)
    checker.on_frames = on_frames
    place, clock, steps = ALONE, 0, []
    for data in reads:
        step = place.steps.get(len(data))
        if step is None or step.data != data:
            step = checker.read(data, place, clock, may_share=True)
        place, clock = step.place, clock + step.advance
        steps.append(step)
    assert checker.has_key or not clock
    return steps


def totals(steps):
    gaps = [(gap.kind, gap.expected, gap.found) for step in steps for gap in step.gaps]
    return sorted(t for step in steps for t in step.planned), gaps, sum(s.corrupt for s in steps)


def cut(data, places):
    edges = sorted({0, len(data), *(place % len(data) for place in places)})
    return [data[start:end] for start, end in pairwise(edges)]


@each_container
@settings(max_examples=25)
@given(st.lists(st.integers(0, 99_999), max_size=40), st.booleans())
def test_every_frame_checks_out_however_the_bytes_come(container, places, is_chunked):
    body, trail = marked(container), Trail()
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in cut(body, places))
    data = CHUNKED_HEAD + chunks if is_chunked else HEAD + body
    whole = totals(watch(container, [data]))
    assert len(whole[0]) >= FRAMES - (container == "ts")  # its last picture has no end
    assert whole[1:] == ([], 0)
    for own_places in (places, places, places[1:], range(60)):
        assert totals(watch(container, cut(data, own_places), trail)) == whole


@each_container
def test_a_second_viewer_parses_nothing_once_it_has_caught_up(container):
    reads, trail = cut(HEAD + marked(container), range(0, 50_000, 5000)), Trail()
    assert watch(container, reads, trail)[3:] == watch(container, reads, trail)[3:]


@each_container
def test_a_late_reader_follows_several_steps_at_once(container):
    reads, trail = cut(HEAD + marked(container), range(0, 50_000, 5000)), Trail()
    punctual, parsed = watch(container, reads, trail), []
    late = watch(container, [*reads[:3], b"".join(reads[3:])], trail, on_frames=parsed.append)
    assert totals(late) == totals(punctual)
    assert len(parsed) <= 3


@each_container
def test_a_missing_frame_and_a_changed_byte_show(container):
    data = bytearray(HEAD + marked(container, without=(9, 30)))
    data[data.index(MAGIC) + len(MAGIC) + SIZE + 9] ^= 1
    assert totals(watch(container, [bytes(data)]))[1:] == ([(9, 30, 31)], 1)


@each_container
def test_a_foreign_stream_with_b_frames_decodes(container):
    decoder, results = Decoder(), []
    data = HEAD + remuxed(media.clip(seconds=1), container)
    steps = watch(container, [data], None, False, lambda got: results.append(decoder.decode(got)))
    [(pictures, errors)] = results
    assert (pictures > 20, errors, totals(steps)) == (True, [], ([], [], 0))


def test_a_missing_ts_packet_is_a_gap_without_marks():
    data = remuxed(media.clip(seconds=1), "ts")
    steps = watch("ts", [HEAD + data[: 188 * 6] + data[188 * 7 :]], is_ours=False)
    assert len(steps[0].gaps) == 1


def test_a_new_mp4_header_may_come_in_mid_stream():
    planned, gaps, corrupt = totals(watch("mp4", [HEAD + marked("mp4"), marked("mp4")]))
    assert (len(planned), len(gaps), corrupt) == (2 * FRAMES, 2, 0)


@each_container
@given(st.dictionaries(st.integers(0, 3000), st.integers(0, 255), min_size=1, max_size=9))
def test_damage_is_a_refusal_or_a_count_and_never_a_crash(container, changes):
    data = bytearray(HEAD + marked(container))
    for at, value in changes.items():
        data[at] = value
    checker = Checker(Download("host", "/", CONTAINERS[container]()), None, True, 0)
    with contextlib.suppress(PeerError, StatusError):
        assert len(checker.read(bytes(data), ALONE, 0, False).planned) <= FRAMES


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"HTTP/1.1 404 Not Found\r\n\r\n", "HTTP 404"),
        (b"\3\0\0\0", "not HTTP"),
        (HEAD + b"<!doctype html>", "not FLV"),
        (CHUNKED_HEAD + b"?" * 2000, "chunked coding"),
    ],
)
def test_a_wrong_answer_is_named(answer, cause):
    with pytest.raises((PeerError, StatusError), match=cause):
        watch("flv", [answer])


def test_the_clips_sound_does_not_outlast_its_picture():
    sounds = sum(frame.kind == 8 for frame in clip(150).frames)
    assert 0 <= clip(150).length - sounds * 1024_000 / SAMPLE_RATE < 25
