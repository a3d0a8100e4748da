import contextlib
import io
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanout.errors import PeerError
from fanout.media.frame import Frame
from fanout.rtmp.chunk_reader import ChunkReader
from fanout.rtmp.chunk_writer import pack_message
from tests.support import wire


def read(data, cuts=(), **state):
    """Between any two pieces, the reader is turned into bytes and back."""
    reader, found = ChunkReader(**state), []
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        reader = msgspec.msgpack.decode(msgspec.msgpack.encode(reader), type=ChunkReader)
        reader.feed(data[start:end])
        while True:
            frames = []
            message = reader.read(frames)
            found += [(frame.kind, frame.time % 2**32, frame.data) for frame in frames]
            if message is None:
                break
            found.append((message.type, message.time % 2**32, message.data))
    return found


@st.composite
def conversations(draw):
    """Messages under the shortest header that fits, or a longer one, in every chunk form."""
    size, repeats = draw(st.sampled_from([1, 7, 128, 4096])), draw(st.booleans())
    data, expected, last = b"", [], {}
    for _ in range(draw(st.integers(1, 12))):
        channel, type = draw(st.sampled_from([(4, 8), (4, 8), (4, 20), (6, 9), (68, 9), (400, 8)]))
        body = draw(st.sampled_from([b"", b"x", b"abcdefg" * 3, b"\xc4\xc6" * 150]))
        delta = draw(st.sampled_from([0, 40, 40, 70_000, 0xFFFFFF, 0x7000_0000]))
        time, earlier = last.get(channel, (0, None))
        shortest = 0 if not earlier else 1 if earlier[:2] != (type, len(body)) else 2
        shortest += shortest == 2 and earlier[2] == delta and bool(body or repeats)
        form = draw(st.sampled_from([shortest, min(shortest, 1), 0]))
        time = (time + delta) % 2**32
        field = delta if form else time
        last[channel] = time, (type, len(body), field)
        options = {"form": form, "channel": channel, "size": size, "repeat_extended": repeats}
        data += wire.message(type, field, body, **options)
        expected.append((type, time, body))
    return size, data, expected


@settings(max_examples=400)
@given(conversations(), st.lists(st.integers(0, 5000), max_size=6))
def test_messages_survive_any_header_form_and_any_split(conversation, cuts):
    size, data, expected = conversation
    assert read(data, chunk_size=size) == expected
    assert read(data, cuts, chunk_size=size) == expected


def test_chunks_of_different_messages_interleave():
    opening = wire.message(9, 0, b"v", channel=6)
    picture = wire.chunks(9, 40, b"v" * 300, channel=6, form=1)
    sound = wire.chunks(8, 7, b"a" * 200, channel=4)
    data = opening + picture[0] + sound[0] + picture[1] + sound[1] + picture[2]
    expected = [(9, 0, b"v"), (8, 7, b"a" * 200), (9, 40, b"v" * 300)]
    assert read(data) == read(data, range(len(data))) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (wire.chunks(20, 0, bytes(70_000))[0], "over 65536 bytes"),
        (wire.chunks(9, 0, bytes(70_000))[0], "over 65536 bytes"),
        (b"\xc5", "never opened"),
        (b"".join(wire.message(8, 0, b"", channel=n) for n in range(2, 70)), "64 chunk streams"),
        (
            b"".join(b"".join(wire.chunks(9, 0, bytes(60_000), channel=n)[:-1]) for n in (3, 4, 5)),
            "unfinished messages",
        ),
    ],
    ids=["command", "media before publishing", "orphan", "chunk streams", "held"],
)
def test_input_past_a_limit_is_refused(data, cause):
    with pytest.raises(PeerError, match=cause):
        read(data)


@given(st.lists(st.sampled_from(b"\0\0\0\1\3\x08\x09\x43\x83\xc3\xff"), max_size=200).map(bytes))
def test_any_bytes_give_messages_or_a_peer_error(data):
    with contextlib.suppress(PeerError):
        assert sum(len(body) for _, _, body in read(data)) <= len(data)


@given(
    st.sampled_from([0, 65536, 0xFFFFFF, 2**32 - 1]), st.sampled_from([0, 65536, 65537, 140_000])
)
def test_what_we_pack_is_read_by_a_strict_client(time, size):
    body = (b"0123456" * size)[:size]
    data = pack_message(2, 1, 0, 0, (65536).to_bytes(4))
    data += pack_message(6, 9, time, 1, body) + pack_message(6, 9, time, None, body)
    reader = wire.Reader(io.BytesIO(data).read)
    assert [reader.next() for _ in range(3)][1:] == [(9, time, 1, body), (9, 2 * time, 1, body)]


@pytest.mark.parametrize("repeats", [True, False])
def test_an_extended_timestamp_may_be_repeated_or_not(repeats):
    data = wire.message(9, 2**24, b"v" * 300, repeat_extended=repeats)
    assert read(data) == read(data, range(len(data))) == [(9, 2**24, b"v" * 300)]


@pytest.mark.parametrize("form", [1, 2])
def test_an_extended_timestamp_in_a_short_header_is_a_delta(form):
    data = wire.message(9, 500, b"a") + wire.message(9, 2**24, b"b", form=form)
    assert read(data) == [(9, 500, b"a"), (9, 2**24 + 500, b"b")]


@pytest.mark.parametrize(("forms", "times"), [((0, 2, 3, 3), [20, 40, 60, 80]), ((0, 3), [20, 40])])
def test_a_type_3_header_that_starts_a_message_adds_the_last_delta_once(forms, times):
    data = b"".join(wire.message(8, 20, bytes(300), form=form) for form in forms)
    assert [time for _, time, _ in read(data)] == times


@pytest.mark.parametrize(("form", "time"), [(0, 540), (1, 40), (1, 0), (2, 0)])
def test_a_later_chunk_may_repeat_a_longer_header(form, time):
    body = b"v" * 256
    data = wire.message(9, 500, b"a") + wire.chunks(9, 40, body, form=1)[0]
    data += wire.chunks(9, time, body, form=form)[0] + wire.message(9, 0, body, form=3)
    assert read(data) == [(9, 500, b"a"), (9, 540, body), (9, 580, body)]


def test_a_different_header_replaces_an_unfinished_message():
    data = wire.chunks(9, 0, b"x" * 300)[0] + wire.message(9, 40, b"y" * 300)
    assert read(data) == [(9, 40, b"y" * 300)]


def test_the_short_cut_looks_at_each_byte_only_so_often():
    class Counted(bytes):
        copied = 0

        def __getitem__(self, index):
            found = super().__getitem__(index)
            self.copied += len(found) if isinstance(found, bytes) else 1
            return found

    abandoned = wire.chunks(9, 0, bytes(8000), form=1, size=1)[0]
    data = Counted(wire.message(9, 0, b"v") + (abandoned + wire.message(9, 0, b"v", form=1)) * 1000)
    reader, frames = ChunkReader(chunk_size=1), []
    reader.feed(data)
    reader.read(frames)
    assert len(frames) == 1001
    assert data.copied < 3 * len(data)


@pytest.mark.parametrize("read_size", [129, 700, 1291, 4096])
@pytest.mark.parametrize("size", [1279, 1280, 1281, 9000])
def test_a_frame_in_small_chunks_is_whole_wherever_reads_and_other_chunks_cut_it(size, read_size):
    body, sound = random.Random(size).randbytes(size), wire.audio(1)
    chunks = wire.chunks(9, 40, body, channel=6)
    data = b"".join([*chunks, *chunks[:7], wire.message(8, 5, sound, channel=4), *chunks[7:]])
    reader, frames = ChunkReader(), []
    for at in range(0, len(data), read_size):
        reader.feed(data[at : at + read_size])
        assert reader.read(frames) is None
    assert frames == [Frame(9, 40, body), Frame(8, 5, sound), Frame(9, 40, body)]
    assert reader.held == 0
