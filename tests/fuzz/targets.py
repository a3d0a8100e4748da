"""Each target takes any bytes, and raises only if the code under it is wrong."""

import itertools
import struct

import msgspec

from fanout.errors import PeerError
from fanout.feed.name import parse_name
from fanout.media.frame import AUDIO, DATA, VIDEO
from fanout.media.tags import Role, read_tag
from fanout.rtmp import amf
from fanout.rtmp.payloads import unwrap
from fanout.rtmp.session import Close, Play, Publish, Session
from fanout.rtmp.stretch import read_stretch
from fanout.stream.batcher import Batcher

CUTS = 4
RECORD = struct.Struct(">BiB")
"""Opens each frame for `tags`: flags, the step in time, and the length."""
KINDS = (AUDIO, VIDEO, DATA, VIDEO)
ENDS_READ, REPEATED = 4, 8


def pieces(data):
    """The first bytes give the sizes of the pieces that the rest comes in."""
    sizes, at = itertools.cycle(data[:CUTS]), CUTS
    while at < len(data):
        size = next(sizes) + 1
        yield data[at : at + size]
        at += size


def converse(session, reads):
    """Everything that comes of the reads, in order, with the session's owner played here."""
    outcome = []
    try:
        for number, data in enumerate(reads):
            if number.bit_count() == 1:  # now and then, it moves to another worker
                session = msgspec.msgpack.decode(msgspec.msgpack.encode(session), type=Session)
            if stretch := read_stretch(session.chunks, data):
                outcome += stretch.unpack()
                session.count(len(data))
                continue
            session.feed(data)
            while (event := session.read(outcome)) is not None:
                outcome.append(event)
                if isinstance(event, Publish | Play):
                    parse_name(event.app, event.name)
                if isinstance(event, Publish):
                    session.accept_publish()
                elif isinstance(event, Close):
                    session.end_publish()
        partials = [stream.partial or b"" for stream in session.chunks.streams.values()]
        assert session.chunks.held == sum(map(len, partials))
    except PeerError as error:
        outcome.append(str(error))
    return outcome, session


def handshake(data):
    outcome, whole = converse(Session(), [data[CUTS:]])
    edges = [CUTS, *sorted(CUTS + cut * 16 for cut in data[:CUTS]), len(data)]
    reads = (data[start:end] for start, end in itertools.pairwise(edges))
    split_outcome, split = converse(Session(), reads)
    assert outcome == split_outcome
    assert whole.outgoing[:3073] == split.outgoing[:3073]
    if whole.handshake_left == 1:
        assert (whole.outgoing[0], len(whole.outgoing)) == (3, 3073)


def chunks(data):
    """Read whole, frames take the short cut, and in pieces they mostly do not."""
    whole, _ = converse(Session(handshake_left=0), [data[CUTS:]])
    split, _ = converse(Session(handshake_left=0), pieces(data))
    assert whole == split


def values(data):
    try:
        decoded = amf.decode(data)
    except PeerError:
        return
    encoded = amf.encode(*decoded)
    assert repr(amf.decode(encoded)) == repr(decoded)  # NaN is not equal to itself


def reads_of_frames(data):
    frames, at, time = [], 0, 0
    while at + RECORD.size <= len(data):
        flags, step, size = RECORD.unpack_from(data, at)
        at += RECORD.size + size
        for _ in range(2 if flags & REPEATED else 1):
            time = (time + step) % 2**32
            frames += unwrap(KINDS[flags & 3], time, data[at - size : at])
        if flags & ENDS_READ:
            yield frames
            frames = []
    yield frames


def tags(data):
    batcher, sent, clocks, number = Batcher("live/show", 1), set(), {}, 0
    for now, frames in enumerate(reads_of_frames(data), 1):
        sent.update(frame.data for frame in frames)
        for batch in batcher.add(frames, now / 10):
            number += 1
            assert batch.number == number
            assert number > 1 or batch.headers is not None, "no viewer could start"
            for header in batch.headers or ():
                assert header.kind == DATA or read_tag(header.kind, header.data).role is Role.HEADER
            unpacked = batch.unpack()
            assert len(unpacked) == batch.weight
            for frame in unpacked:
                assert frame.data in sent or read_tag(frame.kind, frame.data).role is Role.HEADER
                assert frame.time >= clocks.get(frame.kind, frame.time), "a clock ran backwards"
                assert frame.time <= batch.end
                clocks[frame.kind] = frame.time


TARGETS = {"handshake": handshake, "chunks": chunks, "amf": values, "tags": tags}
