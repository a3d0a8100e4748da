"""Hands a publisher's frames to its Stream, no faster than that takes them."""

import contextlib
from typing import Any

from actors import ASK_ERRORS, Ref
from fanout.feed.messages import Frames
from fanout.media.frame import Frame
from fanout.rtmp.stretch import Stretch

FRAMES_PER_MESSAGE = 16
"""A slow Stream delays reading, which would make its next message longer, and so on."""
WINDOW = 128
"""Reading stops while the Stream is two windows of messages behind, and TCP tells the encoder."""


class Uplink:
    __slots__ = ("_receipt", "_stream", "_window_left", "take")

    def __init__(self, stream: Ref, take: int) -> None:
        self._stream, self.take, self._window_left = stream, take, WINDOW
        self._receipt: Any = None

    def send(self, frames: list[Frame], stretch: Stretch | None = None) -> None:
        """May wait."""
        if len(frames) > FRAMES_PER_MESSAGE:
            for at in range(0, len(frames), FRAMES_PER_MESSAGE):
                self.send(frames[at : at + FRAMES_PER_MESSAGE])
            return
        self._window_left -= 1
        if self._window_left:
            self._stream.tell(Frames(self.take, frames, stretch))
            return
        earlier, self._window_left = self._receipt, WINDOW
        self._receipt = self._stream.ask(Frames(self.take, frames, stretch), block=False)
        if earlier is not None:
            with contextlib.suppress(*ASK_ERRORS):
                earlier.get()
