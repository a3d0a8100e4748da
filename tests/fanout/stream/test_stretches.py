"""Reads that pass as they are must give the batches that their frames would have."""

import random

import pytest

from fanout.media.frame import AUDIO, VIDEO
from fanout.rtmp.chunk_reader import MAX_MEDIA_SIZE, ChunkReader
from fanout.rtmp.stretch import read_stretch
from fanout.stream.batcher import Batcher
from tests.support import wire

CHUNK_SIZE = 300


def messages(dice, oddity):
    """As FFmpeg sends them, apart from each oddity's share."""

    def rarely(usual, *others):
        return dice.choice(others) if dice.random() < oddity else usual

    headers = {VIDEO: wire.AVC_HEADER, AUDIO: wire.AAC_HEADER}
    channels, sent = {AUDIO: 4, VIDEO: 6}, {}
    for number in range(400):
        kind = VIDEO if number % 3 == 0 else AUDIO
        size = rarely(dice.randrange(40, 44), 0, CHUNK_SIZE - 5, CHUNK_SIZE, 70_000)
        body = wire.video(number, number % 60 == 3, size) if kind == VIDEO else wire.audio(number)
        body = headers[kind] if number < 2 else rarely(body, headers[kind], body[:2])
        step = rarely(40 if kind == VIDEO else 20, 0, 200, 201, 5000, 0x10010)
        channel = rarely(channels[kind], 4, 6, 7)
        last, sent[channel] = sent.get(channel), (kind, len(body), step)
        form = 0 if last is None else rarely(1, 0)
        if form and last[:2] == sent[channel][:2] and dice.random() < 0.05:
            form = 3 if last == sent[channel] else 2
        yield wire.message(kind, step, body, form=form, channel=channel, size=CHUNK_SIZE)


def reads(seed, oddity):
    dice, pending = random.Random(seed), b""
    for message in messages(dice, oddity):
        pending += message
        if dice.random() < 0.25:
            cut = dice.randrange(len(pending)) + 1 if dice.random() < oddity else len(pending)
            yield pending[:cut]
            pending = pending[cut:]


def outcome(reads, tries_stretches):
    reader, batcher = ChunkReader(CHUNK_SIZE, MAX_MEDIA_SIZE), Batcher("live/show", 1)
    batches, untouched = [], 0
    for number, data in enumerate(reads, 1):
        if tries_stretches and (stretch := read_stretch(reader, data)):
            batches += batcher.add_stretch(stretch, number / 10)
            untouched += bool(batches) and batches[-1].chunks is data
        else:
            reader.feed(data)
            reader.read(frames := [])
            batches += batcher.add(frames, number / 10)
    return (batches, batcher, reader.streams), untouched


@pytest.mark.parametrize("oddity", [0, 0.005, 0.03, 0.2])
def test_stretches_change_nothing_but_the_work(oddity):
    untouched = 0
    for seed in range(30):
        expected, _ = outcome(reads(seed, oddity), tries_stretches=False)
        found, count = outcome(reads(seed, oddity), tries_stretches=True)
        assert found == expected
        untouched += count
    assert untouched > (1000 if oddity < 0.01 else 0)
