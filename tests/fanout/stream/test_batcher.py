from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanout.feed.reel import BATCH_LIMIT, Reel
from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.stream.batcher import Batcher
from tests.support import wire
from tests.support.wire import AAC_HEADER, AVC_HEADER


def broadcast(milliseconds, kinds=(AUDIO, VIDEO)):
    frames = [Frame(VIDEO, t, wire.video(t, t % 2000 == 0)) for t in range(0, milliseconds, 40)]
    frames += [Frame(AUDIO, t, wire.audio(t)) for t in range(3, milliseconds, 23)]
    return sorted((frame for frame in frames if frame.kind in kinds), key=lambda frame: frame.time)


def batches(frames, per_read=7, pause=0.1):
    batcher = Batcher("live/show", 1)
    reads = (frames[at : at + per_read] for at in range(0, len(frames), per_read))
    return [batch for n, read in enumerate(reads, 1) for batch in batcher.add(read, n * pause)]


def played(frames, **options):
    return [frame for batch in batches(frames, **options) for frame in batch.unpack()]


def restamped(frames, stamp):
    return [Frame(frame.kind, stamp(frame) % 2**32, frame.data) for frame in frames]


def errors(frames):
    """How far the last frame of each track is from where it was made."""
    return {frame.kind: frame.time - wire.number_of(frame.data) for frame in frames}


def assert_steady(frames, longest=1300):
    for kind in (AUDIO, VIDEO):
        times = [frame.time for frame in frames if frame.kind == kind]
        assert all(0 <= later - time <= longest for time, later in pairwise(times))


@pytest.mark.parametrize("origin", [0, -30, 2**24 - 500, 2**31 - 500, 2**32 - 500])
def test_a_clock_that_starts_anywhere_and_wraps_is_kept_exactly(origin):
    frames = broadcast(3000)
    assert played(restamped(frames, lambda frame: frame.time + origin)) == frames


@settings(max_examples=300)
@given(
    st.integers(-(2**31), 2**31) | st.integers(-3000, 3000),
    st.integers(500, 900),
    st.integers(-300, 300),
)
def test_after_any_jump_the_clock_is_steady_and_in_sync(jump, at, audio_later):
    def stamp(frame):
        return frame.time + jump * (frame.time >= at + audio_later * (frame.kind == AUDIO))

    frames = played(restamped(broadcast(4000), stamp))
    assert len(frames) == len(broadcast(4000))
    assert_steady(frames)
    assert errors(frames)[AUDIO] == errors(frames)[VIDEO]


@pytest.mark.parametrize("jump", [3_600_000, -3_600_000])
def test_a_jump_leaves_no_gap(jump):
    frames = played(restamped(broadcast(3000), lambda f: f.time + jump * (f.time > 1000)))
    assert_steady(frames, longest=70)


@pytest.mark.parametrize("pausing", [AUDIO, VIDEO])
@pytest.mark.parametrize(
    ("lead", "jump"), [(1200, 0), (2500, 0), (-1200, 0), (0, -2000), (0, 5000)]
)
def test_a_track_that_pauses_keeps_sync_whatever_its_lead_and_the_clock(pausing, lead, jump):
    frames = [f for f in broadcast(12_000) if f.kind != pausing or not 5000 < f.time < 8000]
    frames.sort(key=lambda frame: frame.time - lead * (frame.kind == pausing))
    last = errors(played(restamped(frames, lambda f: f.time + jump * (f.time > 6500))))
    assert last[AUDIO] == last[VIDEO]


@pytest.mark.parametrize("tail", [-300, 300, 800])
def test_a_restart_keeps_sync_though_one_track_had_run_on_alone(tail):
    ends = {VIDEO: 2000, AUDIO: 2000 + tail}
    item = [frame for frame in broadcast(3000) if frame.time < ends[frame.kind]]
    last = errors(played(item * 3))
    assert last[AUDIO] == last[VIDEO]


@pytest.mark.parametrize(("first_picture_after", "opens_with"), [(10, VIDEO), (80, AUDIO)])
def test_sound_waits_a_little_for_the_first_picture(first_picture_after, opens_with):
    sounds = [Frame(AUDIO, 300 + 23 * n, wire.audio(n)) for n in range(first_picture_after)]
    frames = played([Frame(VIDEO, 0, AVC_HEADER), *sounds, *broadcast(200, [VIDEO])])
    assert frames[0].kind == opens_with
    assert [frame.data for frame in frames if frame.kind == AUDIO] == [s.data for s in sounds]


def test_one_wild_timestamp_does_not_shift_its_track():
    frames = restamped(broadcast(3000), lambda frame: 9**9 if frame.time == 1000 else frame.time)
    assert errors(played(frames)) == {AUDIO: 0, VIDEO: 0}


def test_tracks_with_unrelated_clocks_start_together():
    frames = played(restamped(broadcast(3000), lambda f: f.time + 10**8 * (f.kind == AUDIO)))
    assert abs(errors(frames)[AUDIO]) <= 40


def test_slides_keep_their_long_steps():
    slides = [Frame(VIDEO, t, wire.video(t, key=True)) for t in range(0, 30_000, 5000)]
    assert played(slides, per_read=1, pause=5) == slides


def test_each_key_frame_opens_a_batch_that_has_the_headers():
    headers = [Frame(AUDIO, 0, AAC_HEADER), Frame(VIDEO, 0, AVC_HEADER)]
    starts = [batch for batch in batches(headers + broadcast(5000)) if batch.headers is not None]
    assert [batch.unpack()[0].data for batch in starts] == [
        wire.video(time, key=True) for time in (0, 2000, 4000)
    ]
    assert all([h.data for h in batch.headers] == [AVC_HEADER, AAC_HEADER] for batch in starts)


def test_a_new_header_goes_out_in_order_and_a_repeat_does_not():
    frames, new = broadcast(3000, [VIDEO]), AVC_HEADER + b"720p"
    sent = [Frame(VIDEO, 0, AVC_HEADER), *frames[:9], Frame(VIDEO, 0, AVC_HEADER), *frames[9:50]]
    sent += [Frame(VIDEO, 0, new), *frames[50:]]
    assert played(sent) == [*frames[:50], Frame(VIDEO, 2000, new), *frames[50:]]
    assert [batch.headers[0].data for batch in batches(sent) if batch.headers] == [AVC_HEADER, new]


def test_metadata_goes_out_again_only_when_it_changes():
    old, new = (Frame(DATA, 0, wire.amf("onMetaData", {"width": width})) for width in (1, 2))
    first, second = broadcast(80, [VIDEO])
    assert [frame.data for frame in played([old, first, old, new, second])] == [
        first.data,
        new.data,
        second.data,
    ]


@pytest.mark.parametrize("video_for", [0, 1000])
def test_without_pictures_viewers_can_start_every_second_or_so(video_for):
    frames = [f for f in broadcast(20_000) if f.kind == AUDIO or f.time < video_for]
    starts = [batch.unpack()[0].time for batch in batches(frames) if batch.headers is not None]
    assert all(1000 <= later - start <= 1300 for start, later in pairwise(starts[-6:]))
    assert len(starts) > 6


def test_a_stream_that_sends_no_more_key_frames_is_not_kept_for_ever():
    reel = Reel()
    frames = [Frame(VIDEO, 40 * n, wire.video(n, key=n == 0)) for n in range(BATCH_LIMIT + 1)]
    for batch in batches(frames, per_read=1):
        reel.add(batch)
    assert reel.start is None
    assert len(reel.batches) < BATCH_LIMIT
