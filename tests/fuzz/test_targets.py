"""Runs the fuzz targets without atheris, so that they cannot rot."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanout.rtmp import amf
from fanout.rtmp.session import Session
from fanout.stream.batcher import Batcher
from tests.fuzz import targets
from tests.fuzz.budget import within_memory
from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import CUTS, TARGETS


@pytest.fixture(scope="module", autouse=True)
def traced_allocations():
    tracemalloc.start()
    yield
    tracemalloc.stop()


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_passes_its_seeds(name):
    assert SEEDS[name]
    for seed in SEEDS[name]:
        within_memory(TARGETS[name])(seed)


def test_the_seeds_are_valid():
    for name, stage in [("handshake", 2), ("chunks", 0)]:
        for seed in SEEDS[name]:
            outcome, _ = targets.converse(Session(handshake_left=stage), [seed[CUTS:]])
            assert not any(isinstance(item, str) for item in outcome)
    assert all(amf.decode(seed) for seed in SEEDS["amf"])
    for seed in SEEDS["tags"]:
        frames = [frame for read in targets.reads_of_frames(seed) for frame in read]
        assert Batcher("live/show", 1).add(frames, 1)


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=200)
@given(data=st.data())
def test_damaged_seeds_keep_each_targets_properties(name, data):
    seed = bytearray(data.draw(st.sampled_from(SEEDS[name])))
    edits = st.tuples(st.integers(0, len(seed)), st.integers(0, 3), st.binary(max_size=3))
    for at, removed, inserted in data.draw(st.lists(edits, min_size=1, max_size=4)):
        seed[at : at + removed] = inserted
    within_memory(TARGETS[name])(bytes(seed))


def test_allocating_a_declared_length_fails_the_budget():
    with pytest.raises(AssertionError, match="allocated"):
        within_memory(lambda data: bytes(int.from_bytes(data)))(b"\x10\0\0")
