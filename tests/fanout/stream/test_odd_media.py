"""Where viewers start, and with which headers, when the media is out of the ordinary."""

import pytest

from fanout.media.frame import AUDIO, DATA, VIDEO, Frame
from fanout.stream.batcher import Batcher
from tests.support import wire
from tests.support.wire import AAC_HEADER, AVC_HEADER, multitrack

IDR, SLICE = wire.nal_units(b"\x65\x88picture"), wire.nal_units(b"\x41\x9apicture")
KEY, INTER = b"\x17\1\0\0\0", b"\x27\1\0\0\0"


def starts(*bodies, kind=VIDEO, step=40):
    """The time and the headers of each place where a viewer can start."""
    frames = [Frame(kind, step * at, body) for at, body in enumerate(bodies)]
    batcher = Batcher("live/show", 1)
    return [
        (batch.unpack()[0].time, [header.data for header in batch.headers])
        for frame in frames
        for batch in batcher.add([frame], 1)
        if batch.headers is not None
    ]


@pytest.mark.parametrize("flag", [KEY, INTER], ids=["all", "none"])
def test_key_frames_are_found_though_all_or_none_are_flagged(flag):
    pictures = [flag + units for units in (SLICE, IDR, SLICE, SLICE, IDR, SLICE)]
    assert starts(*pictures) == [(0, []), (120, [])]


def test_an_encoder_that_uses_both_flags_is_believed():
    assert starts(KEY + IDR, INTER + SLICE, KEY + SLICE) == [(0, []), (80, [])]


def test_a_key_frame_in_several_messages_is_one_start():
    assert starts(KEY + wire.nal_units(b"\x67sps"), KEY + IDR, KEY + IDR, step=0) == [(0, [])]


@pytest.mark.parametrize("lowest", [0, 3])
def test_viewers_start_at_the_key_frames_of_the_lowest_track(lowest):
    low, high = (b"av01", lowest, b"low"), (b"av01", 7, b"high")
    pictures = [multitrack(VIDEO, 1, *tracks) for tracks in ([low], [high], [high, low], [high])]
    assert [time for time, _ in starts(*pictures)] == [0, 80]


@pytest.mark.parametrize("second_codec", [b"av01", b"vp09"])
def test_one_track_of_a_shared_header_is_replaced_alone(second_codec):
    old, other, new = (b"av01", 0, b"old"), (second_codec, 1, b"other"), (b"av01", 0, b"new")
    headers = multitrack(VIDEO, 0, old, other), multitrack(VIDEO, 0, new)
    assert starts(*headers, b"\x91av01x") == [(0, [headers[1], multitrack(VIDEO, 0, other)])]


def test_a_new_codec_leaves_no_header_of_the_old_one():
    hevc = [b"\x90hvc1record", b"\xd4hvc1colour"]
    found = starts(*hevc, b"\x93hvc1" + IDR, AVC_HEADER, KEY + IDR)
    assert [headers for _, headers in found] == [hevc, [AVC_HEADER]]
    found = starts(AAC_HEADER, wire.audio(0), b"\x2fmp3", kind=AUDIO, step=1000)
    assert [headers for _, headers in found] == [[AAC_HEADER], []]


def test_the_two_forms_of_sequence_start_replace_each_other():
    assert starts(b"\x90av01record", b"\x95av01ts", b"\x91av01x") == [(0, [b"\x95av01ts"])]


@pytest.mark.parametrize(
    ("sizes", "kept", "cause"),
    [([400_000] * 5, 2, "1048576 bytes of headers"), ([1] * 70, 64, "64 headers")],
)
def test_headers_past_a_limit_are_ignored_and_logged_once(caplog, sizes, kept, cause):
    headers = [multitrack(VIDEO, 0, (b"av01", at, b"h" * size)) for at, size in enumerate(sizes)]
    assert starts(*headers, b"\x91av01x") == [(0, headers[:kept])]
    assert caplog.messages == [f"ignored a header: live/show would have over {cause}"]


def test_metadata_is_cleared_on_request():
    metadata, batcher = wire.amf("onMetaData", {}), Batcher("live/show", 1)
    frames = [Frame(DATA, 0, metadata), Frame(VIDEO, 0, KEY + IDR)]
    frames += [Frame(DATA, 0, b""), Frame(VIDEO, 40, KEY + IDR)]
    assert [batch.headers for batch in batcher.add(frames, 1)] == [frames[:1], []]


def test_huge_sounds_are_not_held_for_the_first_picture():
    sound = Frame(AUDIO, 0, wire.audio(0) + bytes(100_000))
    [batch] = Batcher("live/show", 1).add([Frame(VIDEO, 0, AVC_HEADER), sound], 1)
    assert batch.unpack() == [sound]
