import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanout.media.frame import AUDIO, VIDEO
from fanout.media.tags import Role, read_tag
from tests.support.wire import multitrack

NAL = b"\0\0\0\2ab"


@pytest.mark.parametrize(
    ("kind", "data", "role", "codec"),
    [
        (VIDEO, b"\x17\0\0\0\0\1d", Role.HEADER, "h264"),
        (VIDEO, b"\x17\1\0\0\0" + NAL, Role.KEY, "h264"),
        (VIDEO, b"\x27\1\xff\xff\xd8" + NAL, Role.ORDINARY, "h264"),
        (VIDEO, b"\x1c\1\0\0\0" + NAL, Role.KEY, "hevc"),
        (VIDEO, b"\x12sorenson", Role.KEY, "h263"),
        (VIDEO, b"\x90hvc1\1", Role.HEADER, "hevc"),
        (VIDEO, b"\x91hvc1\0\0\0" + NAL, Role.KEY, "hevc"),
        (VIDEO, b"\xa3hvc1" + NAL, Role.ORDINARY, "hevc"),
        (VIDEO, b"\x91av01x", Role.KEY, "av1"),
        (VIDEO, b"\xd4vp09colour", Role.HEADER, "vp9"),
        (VIDEO, b"\x97\2abc\1av01x", Role.KEY, "av1"),
        (VIDEO, b"\x96\1av01\0x", Role.KEY, "av1"),
        (VIDEO, b"\x96\1av01\1x", Role.KEY, "av1"),
        (VIDEO, b"\x97\xff\1\0" + bytes(257) + b"\6\1av01\0x", Role.KEY, "av1"),
        (VIDEO, b"\x47\1\0\0\0" + NAL, Role.KEY, "h264"),
        (VIDEO, b"\x91new!x", Role.KEY, "other"),
        (AUDIO, b"\xaf\0\x12\x10", Role.HEADER, "aac"),
        (AUDIO, b"\xaf\1x", Role.ORDINARY, "aac"),
        (AUDIO, b"\x2f\0", Role.ORDINARY, "mp3"),
        (AUDIO, b"\x90OpusOpusHead", Role.HEADER, "opus"),
        (AUDIO, b"\x94Opus\0\6", Role.HEADER, "opus"),
        (AUDIO, b"\x91Opusx", Role.ORDINARY, "opus"),
    ],
)
def test_roles_and_codecs(kind, data, role, codec):
    assert read_tag(kind, data)[:2] == (role, codec)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (VIDEO, b""),
        (VIDEO, b"\x17\0\0\0\0"),
        (VIDEO, b"\x17\1\0\0\0\0\0\0\0"),
        (VIDEO, b"\x17\2\0\0\0"),
        (VIDEO, b"\x57\0"),
        (VIDEO, b"\x90hvc1"),
        (VIDEO, b"\x91hvc1\0\0\0\0\0\0\0"),
        (VIDEO, b"\x92hvc1x"),
        (VIDEO, b"\xd7\0a\1av01x"),
        (VIDEO, b"\x97" + b"\0a\7" * 16 + b"\0a\1av01x"),
        (VIDEO, multitrack(VIDEO, 0, (b"av01", 0, b""), (b"av01", 1, b""))),
        (VIDEO, multitrack(VIDEO, 3, (b"avc1", 0, bytes(4)), (b"avc1", 1, bytes(4)))),
        (VIDEO, multitrack(VIDEO, 1, (b"av01", 0, b"xx"), (b"av01", 1, b"xx"))[:-1]),
        (VIDEO, multitrack(VIDEO, 1, (b"av01", 0, b"x"), layout=3)),
        (AUDIO, multitrack(AUDIO, 5, (b"Opus", 0, b"x"))),
        (AUDIO, b"\x93Opusx"),
        (AUDIO, b""),
        (AUDIO, b"\xaf\0"),
    ],
)
def test_empty_and_meaningless_tags_are_skipped(kind, data):
    assert read_tag(kind, data).role is Role.SKIP


@given(st.sampled_from([AUDIO, VIDEO]), st.binary(max_size=16))
def test_what_shares_an_ordinary_frames_prefix_is_ordinary(kind, data):
    tag = read_tag(kind, data)
    if tag.role is Role.ORDINARY and tag.prefix:
        assert read_tag(kind, data[: tag.prefix] + b"\7" * 16).role is Role.ORDINARY


@given(
    st.dictionaries(st.integers(0, 255), st.sampled_from([b"av01", b"vp09"]), min_size=1),
    st.sampled_from([(0, Role.HEADER), (1, Role.KEY)]),
)
def test_a_tag_of_many_tracks_is_described_by_its_lowest(fourccs, case):
    tracks = [(fourcc, number, b"data") for number, fourcc in fourccs.items()]
    (packet_type, role), lowest = case, min(fourccs)
    codec = "av1" if fourccs[lowest] == b"av01" else "vp9"
    tag = read_tag(VIDEO, multitrack(VIDEO, packet_type, *tracks))
    assert tag[:3] == (role, codec, (lowest, packet_type))
