import contextlib
import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanout.errors import PeerError
from fanout.rtmp import amf
from tests.support import wire

keys = st.text("abcé", min_size=1, max_size=4)
leaves = (
    st.none() | st.booleans() | st.integers(-(2**28), 2**28) | st.just(0.5) | st.text(max_size=9)
)
values = st.recursive(
    leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=9
)


@given(values)
def test_we_and_py3amf_read_each_other(value):
    assert wire.unamf(amf.encode(value)) == [value]
    assert amf.decode(wire.amf(value)) == [value]


@given(values)
def test_a_marker_switches_one_value_to_amf3(value):
    assert amf.decode(wire.amf3(value) + amf.encode("after")) == [value, "after"]


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"\x08\0\0\0\x09\0\1a\x01\x01\0\0\x09", {"a": True}),
        (b"\x10\0\2os\0\1a\x05\0\0\x09", {"a": None}),
        (b"\x03\0\1a\x06", {"a": None}),
        (b"\x0c\0\1\0\0" + b"x" * 65536, "x" * 65536),
        (wire.amf(datetime.datetime(1970, 1, 1, 0, 0, 2)), 2000),
    ],
    ids=["ecma array with a wrong count", "typed object", "no end marker", "long string", "date"],
)
def test_the_rarer_forms(data, value):
    assert amf.decode(data) == [value]


@pytest.mark.parametrize(
    "data", [b"\x0a\0\0\0\1" * 40, b"\x03\0\1a" * 40, b"\x11" + b"\x09\3\1" * 40]
)
def test_deep_nesting_is_refused(data):
    with pytest.raises(PeerError, match="nested"):
        amf.decode(data)


@given(st.lists(st.integers(0, 18) | st.just(255), max_size=60).map(bytes))
def test_any_bytes_give_values_or_a_peer_error(data):
    with contextlib.suppress(PeerError):
        assert len(amf.decode(data)) <= len(data)


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"\x0d\3\0\xff\xff\xff\xfe", [-2]),
        (b"\x0e\3\0\xff\xff\xff\xfe", [2**32 - 2]),
        (b"\x0f\3\1\x3f\xe0\0\0\0\0\0\0", [0.5]),
        (b"\x10\5\0\3*\2\3", [False, True]),
        (b"\x11\5\0\6\3k\4\7\x09\1\1\3", {"k": 7}),
    ],
)
def test_amf3_vectors_and_dictionaries(data, value):
    assert amf.decode(b"\x11" + data + amf.encode("after")) == [value, "after"]


@pytest.mark.parametrize(
    ("first", "again"),
    [(b"\6%b", b"\6\0"), (b"\x0a\x13\1%b\1", b"\x0a\1\1")],
    ids=["strings", "traits"],
)
def test_references_cannot_unfold_a_message_far(first, again):
    opening = b"\x11" + first % (b"\x8f\x51" + b"x" * 1000)
    assert len(amf.decode(opening + (b"\x11" + again) * 10)) == 11
    with pytest.raises(PeerError, match="unfold"):
        amf.decode(opening + (b"\x11" + again) * 100)
