"""The operator's blocks and recording overrides. This is the format of `overrides.json`."""

from typing import Literal

from msgspec import Struct, field

from fanout.context.blocks import Blocks
from fanout.control.reports import OverrideRow


class Overrides(Struct, forbid_unknown_fields=True):
    version: Literal[1]
    blocks: Blocks = field(default_factory=Blocks)
    recording: dict[str, bool] = {}
    """Whether each of these streams is recorded, whatever `record_streams` selects."""

    def list_rows(self) -> list[OverrideRow]:
        self.blocks.remove_expired()
        blocks = [("publish", self.blocks.publish), ("play", self.blocks.play)]
        return [
            OverrideRow("record-start" if is_on else "record-stop", name)
            for name, is_on in sorted(self.recording.items())
        ] + [
            OverrideRow(f"block-{action}", subject, expiry)
            for action, table in blocks
            for subject, expiry in sorted(table.items())
        ]
