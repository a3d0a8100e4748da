"""Sees to it that each stream of the config exists, on one worker or another."""

import zlib

from actors import Actor, handles
from fanout.context.context import Context
from fanout.feed.messages import LOCATOR, Find


class Open:
    pass


class Opener(Actor):
    kind = "opener"

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.every(1.0, Open())

    def on_start(self) -> None:
        self._open(Open())

    @handles(Open)
    def _open(self, _: Open) -> None:
        settings = self._context.settings
        for name in settings.streams:
            if zlib.crc32(name.encode()) % settings.workers == self._context.gate.worker:
                LOCATOR.tell(Find(name))
