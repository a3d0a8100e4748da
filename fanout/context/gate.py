"""Whether the server has room for one more connection, viewer or stream."""

import contextlib
import functools
import ipaddress
import resource
from collections.abc import Iterator
from time import monotonic

from actors.ref import THIS_NODE
from fanout.address import get_client_network, host_of
from fanout.board import Board, Column
from fanout.drain import Drain
from fanout.errors import BusyError
from fanout.proxy.trust import is_listed
from fanout.settings import Settings

VIEWERS_SHARE = 0.95
"""Viewers leave the rest of the connections and descriptors to publishers and health checks."""
OWN_DESCRIPTORS = 32
BEAT_EVERY = 0.25
STALLED_AFTER = 1.5
HLS = b"hls"


class Gate:
    def __init__(self, settings: Settings, board: Board, worker: int) -> None:
        self._settings, self._board, self.worker = settings, board, worker
        self.row, self.drain = board.row(worker), Drain(board)
        self.server_id = board.server_id
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._viewers_here = (descriptors - OWN_DESCRIPTORS - board.workers) * VIEWERS_SHARE

    def beat(self) -> None:
        self.row[Column.BEAT] = int(monotonic() * 1000)

    def count(self, host: str, change: int) -> None:
        """A client has come to this worker, or left it."""
        self.row[Column.CONNECTIONS] += change
        if network := network_of(host):
            self._board.add_for(self.worker, network, change)

    @contextlib.contextmanager
    def undo_count_on_error(self, address: str) -> Iterator[None]:
        """For building a session: an actor whose constructor raises never runs `on_stop`.

        The block must not yield, so that any change in the count is this client's.
        """
        initial_count = self.row[Column.CONNECTIONS]
        try:
            yield
        except Exception:
            if added_count := self.row[Column.CONNECTIONS] - initial_count:
                with contextlib.suppress(ValueError):  # an invalid address has no count of its own
                    self.count(host_of(address), -added_count)
            raise

    def count_hls_viewer(self, host: str, change: int) -> None:
        self.row[Column.HLS_VIEWERS] += change
        if network := network_of(host):
            self._board.add_for(self.worker, HLS + network, change)

    def check_hls_viewer(self, host: str) -> None:
        """They need no connection to stay, so they have the same limits on a count of their own."""
        settings, board, network = self._settings, self._board, network_of(host)
        if board.total(Column.HLS_VIEWERS) >= settings.max_connections:
            raise BusyError(f"the server has {settings.max_connections} HLS viewers, its limit")
        if network and self._is_over_limit(host, HLS + network):
            raise BusyError(f"its address has {settings.max_per_address} HLS viewers, the limit")

    def check_connection(self, host: str) -> None:
        """Raises BusyError, as the other checks do."""
        settings, board = self._settings, self._board
        if board.total(Column.CONNECTIONS) >= settings.max_connections:
            raise BusyError(f"the server has {settings.max_connections} connections, its limit")
        if (network := network_of(host)) and self._is_over_limit(host, network):
            raise BusyError(f"its address has {settings.max_per_address} connections, the limit")

    def check_stream(self) -> None:
        if self._board.total(Column.STREAMS) >= self._settings.max_streams:
            raise BusyError(f"the server has {self._settings.max_streams} streams, its limit")

    def node_for_viewer(self) -> int:
        """This worker if it has room for a viewer, or else the emptiest that has."""
        self.drain.check_viewer()
        if self._board.total(Column.CONNECTIONS) > self._settings.max_connections * VIEWERS_SHARE:
            raise BusyError("the server is full: it is close to its limit of connections")
        if not (problem := self._problem_of(self.row)):
            return THIS_NODE
        rows = [row for row in self._rows() if not self._problem_of(row)]
        if not rows:
            raise BusyError(f"the server is full: it is {problem}")
        return min(rows, key=lambda row: row[Column.CONNECTIONS])[Column.NODE]

    def node_of(self, number: int) -> int:
        """Any number picks a worker. 0 if that one is not serving."""
        row = self._board.row(number % self._board.workers)
        return 0 if _is_stalled(row) else row[Column.NODE]

    def has_room(self, node: int) -> bool:
        return any(row[Column.NODE] == node and not self._problem_of(row) for row in self._rows())

    def check_health(self) -> None:
        self.drain.check_health()
        for number, row in enumerate(self._rows()):
            if _is_stalled(row):
                raise BusyError(f"worker {number} is stalled")
        self.node_for_viewer()

    def _is_over_limit(self, host: str, counted_as: bytes) -> bool:
        """A listed proxy or cache stands for many clients, so it has no limit of its own."""
        settings, count = self._settings, self._board.total_for(counted_as)
        return count >= settings.max_per_address and not is_listed(
            host, settings.proxies + settings.caches
        )

    def _rows(self) -> list[memoryview]:
        return [self._board.row(worker) for worker in range(self._board.workers)]

    def _problem_of(self, row: memoryview) -> str:
        if row[Column.SATURATED]:
            return "saturated"
        if row[Column.CONNECTIONS] > self._viewers_here:
            return "short of file descriptors"
        return "stalled" if _is_stalled(row) else ""


def _is_stalled(row: memoryview) -> bool:
    if row[Column.NODE] == THIS_NODE:
        return False
    return not row[Column.NODE] or monotonic() - row[Column.BEAT] / 1000 > STALLED_AFTER


@functools.lru_cache(maxsize=1024)
def network_of(host: str) -> bytes:
    """The key under which `host` is counted. Loopback is not counted."""
    return b"" if ipaddress.ip_address(host).is_loopback else get_client_network(host).encode()
