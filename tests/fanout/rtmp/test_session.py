import hmac
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanout.errors import PeerError
from fanout.media.frame import Frame
from fanout.rtmp.session import Close, Play, Publish, Session
from tests.support import wire

HANDSHAKE = b"\3" + bytes(2 * 1536)
CONNECT = wire.command("connect", 1, {"app": "live"})


def feed(session, data):
    """The events, the frames and the reply."""
    session.feed(data)
    frames = []
    events = list(iter(lambda: session.read(frames), None))
    reply, session.outgoing = session.outgoing, b""
    return events, frames, reply


def messages(reply):
    file = io.BytesIO(reply)
    reader = wire.Reader(file.read)
    return list(iter(lambda: reader.next() if file.tell() < len(reply) else None, None))


@pytest.fixture
def session():
    feed(session := Session(), HANDSHAKE + CONNECT)
    return session


@pytest.mark.parametrize("version", [bytes(4), b"\x09\0\x7c\2"])
def test_a_plain_handshake_is_echoed_whatever_version_it_claims(version):
    c1 = b"time" + version + random.Random(1).randbytes(1528)
    reply = feed(Session(), b"\3" + c1)[2]
    assert (reply[0], reply[5:9], reply[1537:]) == (3, bytes(4), c1)


@given(st.integers(0, 2**32), st.sampled_from([None, 8, 772]), st.integers(1, 3073))
def test_any_hello_in_any_two_pieces_is_answered_in_kind(seed, block, cut):
    c1 = random.Random(seed).randbytes(1536)
    if block:
        c1 = wire.signed(c1, block, wire.PLAYER_KEY)[0]
    session, data = Session(), b"\3" + c1 + bytes(1536)
    reply = feed(session, data[:cut])[2] + feed(session, data[cut:])[2]
    assert (len(reply), session.handshake_left) == (3073, 0)
    assert (reply[1537:] == c1) == (block is None)


@pytest.mark.parametrize("block", [8, 772])
def test_a_digest_handshake_is_signed(block):
    unsigned = b"time\x09\0\x7c\2" + random.Random(1).randbytes(1528)
    c1, digest = wire.signed(unsigned, block, wire.PLAYER_KEY)
    reply = feed(Session(), b"\3" + c1)[2]
    s1, s2, server = reply[1:1537], reply[1537:], b"Genuine Adobe Flash Media Server 001"
    assert wire.signed(s1, block, server)[0] == s1
    server += bytes.fromhex("F0EEC24A8068BEE82E00D0D1029E7E576EEC5D2D29806FAB93B8E636CFEB31AE")
    assert s2[-32:] == hmac.digest(hmac.digest(server, digest, "sha256"), s2[:-32], "sha256")


@pytest.mark.parametrize(
    ("data", "cause"), [(b"GET /", "RTMP"), (b"\x16\3", "TLS"), (b"\6", "RTMPE")]
)
def test_another_protocol_is_named_at_its_first_byte(data, cause):
    with pytest.raises(PeerError, match=cause):
        feed(Session(), data)


def test_a_whole_conversation_may_come_at_once_or_byte_by_byte():
    data = HANDSHAKE + CONNECT + wire.command("play", 0, None, "show", stream_id=1)
    session = Session()
    bytewise = [feed(session, bytes([byte])) for byte in data]
    events, _, reply = feed(Session(), data)
    assert events == [event for step in bytewise for event in step[0]] == [Play("live", "show")]
    assert reply == b"".join(step[2] for step in bytewise)


def test_the_chunk_size_goes_out_between_connect_and_its_result():
    session = Session()
    assert len(feed(session, HANDSHAKE)[2]) == 3073
    *_, chunk_size, result = messages(feed(session, CONNECT)[2])
    assert chunk_size.type == 1
    assert wire.unamf(result.body)[3]["code"] == "NetConnection.Connect.Success"
    assert result.body.index(b"level") < result.body.index(b"code")


def test_acknowledgements_follow_the_clients_window_and_wrap(session):
    feed(session, wire.message(5, 0, (2000).to_bytes(4), channel=2))
    session.received = session.acknowledged = 2**32 - 1000
    filler = wire.message(99, 0, bytes(1200))
    assert feed(session, filler)[2] == b""
    [ack] = messages(feed(session, filler)[2])
    assert (ack.type, int.from_bytes(ack.body)) == (3, 2 * len(filler) - 1000)


def test_a_ping_is_answered(session):
    assert messages(feed(session, wire.message(4, 0, b"\0\6abcd"))[2])[0].body == b"\0\7abcd"


def test_chunk_size_and_abort_take_effect(session):
    data = wire.chunks(9, 0, b"x" * 300, channel=6)[0] + wire.message(2, 0, (6).to_bytes(4))
    data += wire.message(1, 0, (300).to_bytes(4)) + b"\xc6" + b"y" * 300
    assert feed(session, data)[1] == [Frame(9, 0, b"y" * 300)]


def test_amf3_message_types_carry_amf0(session):
    metadata = wire.amf("onMetaData", {"width": 2})
    data = wire.message(17, 0, b"\0" + wire.amf("publish", 0, None) + b"\x11\x06\x09show")
    data += wire.message(15, 0, b"\0" + wire.amf("@setDataFrame") + metadata)
    assert feed(session, data)[:2] == ([Publish("live", "show")], [Frame(18, 0, metadata)])


def test_data_that_is_not_amf_is_ignored(session):
    assert feed(session, wire.message(18, 0, b"\xff\1\2\3")) == ([], [], b"")


def test_an_aggregate_of_countless_parts_is_refused(session):
    with pytest.raises(PeerError, match="over 1000 parts"):
        feed(session, wire.message(22, 0, (b"\x08" + bytes(14)) * 1001))


@pytest.mark.parametrize("first", [100, 2**24 - 10, 2**32 - 10])
def test_an_aggregate_is_split_and_retimed(session, first):
    body = wire.aggregate((9, first, b"v"), (8, (first + 23) % 2**32, b"a"))
    frames = feed(session, wire.message(22, 5000, body))[1]
    assert [(f.kind, f.time % 2**32, f.data) for f in frames] == [(9, 5000, b"v"), (8, 5023, b"a")]


def test_metadata_in_amf3_reaches_viewers_as_amf0(session):
    body = b"\0" + wire.amf3("@setDataFrame", "onMetaData", {"width": 2})
    [frame] = feed(session, wire.message(15, 0, body))[1]
    assert frame.data == wire.amf("onMetaData", {"width": 2})


def test_metadata_that_outgrows_a_message_as_amf0_is_ignored(session):
    body = b"\0" + wire.amf3("onMetaData", [1] * 10_000)
    assert feed(session, wire.message(15, 0, body))[1] == []


@pytest.mark.parametrize("type", [1, 2, 4, 5, 6, 15, 17, 18, 20, 22, 99])
def test_an_empty_message_is_ignored(type):
    assert feed(Session(handshake_left=0), wire.message(type, 0, b"")) == ([], [], b"")


def test_a_new_peer_bandwidth_is_answered_with_that_window(session):
    limit = wire.message(6, 0, (4096).to_bytes(4) + b"\2", channel=2)
    assert messages(feed(session, limit * 2)[2]) == [(5, 0, 0, (4096).to_bytes(4))]


@pytest.mark.parametrize(
    ("details", "codecs", "encoding"),
    [({}, None, 0), ({"fourCcList": ["hvc1"], "objectEncoding": 3}, ["*"], 3)],
)
def test_the_result_of_connect_states_what_the_client_asks_about(details, codecs, encoding):
    reply = feed(Session(handshake_left=0), wire.command("connect", 1, details))[2]
    _, _, server, info = wire.unamf(messages(reply)[-1].body)
    assert (server.get("fourCcList"), info["objectEncoding"]) == (codecs, encoding)
    assert (server["capsEx"], server["videoFourCcInfoMap"]) == (6, {"*": 4})


@pytest.mark.parametrize("verb", ["publish", "play"])
def test_false_for_a_name_means_stop(session, verb):
    assert feed(session, wire.command(verb, 0, None, False))[0] == [Close()]


def test_replies_to_one_read_cannot_pile_up(session):
    with pytest.raises(PeerError, match="bytes of replies"):
        feed(session, wire.command("seek") * 2000)
