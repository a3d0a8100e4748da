"""What the actors of one worker have in common."""

from dataclasses import dataclass

from actors.watchdog import Watchdog
from fanout.context.blocks import Blocks
from fanout.context.gate import Gate
from fanout.context.intake import Intake
from fanout.handlers.hooks import Hooks
from fanout.recording.archive import Archive
from fanout.settings import Settings


@dataclass
class Context:
    settings: Settings
    master: int
    intake: Intake
    gate: Gate
    blocks: Blocks
    watchdog: Watchdog
    hooks: Hooks
    archive: Archive
    needs_keys: bool = True
    is_http_on_loopback: bool = True
