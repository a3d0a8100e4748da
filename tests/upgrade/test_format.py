"""Running servers hand over their state in the format that `format-VERSION.txt` records."""

from pathlib import Path

from msgspec import Struct

from fanout.feed.batch import Batch
from fanout.packaging.packager import Packager
from fanout.packaging.segments import Segment
from fanout.recording.filer import Filer
from fanout.upgrade import state
from fanout.upgrade.schema import describe_types, find_incompatible_fields
from fanout.worker import feeds  # noqa: F401  (it imports every kind of packager)


def test_the_format_changes_only_with_its_version():
    messages = [one for one in Struct.__subclasses__() if one.__module__ == state.__name__]
    now = describe_types([*messages, *state.SESSION_TYPES, Batch, Packager, Filer, Segment])
    record = Path(__file__).with_name(f"format-{state.VERSION}.txt")
    if not record.exists():
        record.write_text("".join(f"{line}\n" for line in sorted(now)))
        raise AssertionError(f"commit {record.name}, and delete the one before")
    incompatible = find_incompatible_fields(record.read_text().splitlines(), now)
    assert not incompatible, "older servers cannot hand this over: raise VERSION"
