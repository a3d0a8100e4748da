"""Whether the server is letting its audience run out.

It is on the board, so it holds on all workers at once, and on those that start later.
"""

from time import monotonic

from fanout.board import Board
from fanout.errors import BusyError

REASON = "the server is draining, and takes no new viewers"


class Drain:
    def __init__(self, board: Board) -> None:
        self._cell = board.drain

    @property
    def is_on(self) -> bool:
        return bool(self._cell[0])

    @property
    def notice_left(self) -> float:
        """Until then viewers still get in, since a balancer sends them until it has noticed."""
        return self._cell[0] / 1000 - monotonic()

    def begin(self, notice: float) -> None:
        """Asking again can shorten the notice, but never lets viewers back in."""
        if not self.is_on or notice < self.notice_left:
            self._cell[0] = int((monotonic() + notice) * 1000)

    def undo(self) -> None:
        self._cell[0] = 0

    def check_health(self) -> None:
        if self.is_on:
            raise BusyError(REASON)

    def check_viewer(self) -> None:
        if self._cell[0] and self.notice_left <= 0:
            raise BusyError(REASON)
