"""Figures that all processes of a server read at once, from shared memory.

Each worker writes only its own row, so there is no lock, and a stuck worker holds up no reader.
"""

import enum
import hashlib
import mmap
import os
import secrets
from collections.abc import Iterator
from typing import Self

from fanout import linux

SALT_SIZE = 16
ROWS_START = SALT_SIZE + 8
BUCKETS = 1 << 18
"""An address counts in two buckets, and the emptier one is believed. So a count is never too
low, and is too high only by the few connections of the addresses that share both."""
FIRST_ACTOR_IDS = range(1_000_000, 9_000_000)
"""A server starts at a random one, so that an id from before a restart is unlikely to be in use."""


class Column(enum.IntEnum):
    NODE = 0
    """The process id, while the worker serves."""
    BEAT = 1
    """When its loop last turned, in ms of the monotonic clock."""
    CONNECTIONS = 2
    STREAMS = 3
    SATURATED = 4
    HLS_VIEWERS = 5
    LAST_ACTOR_ID = 6
    """It outlasts the process, so that the worker's replacement reuses no id."""


class Board:
    def __init__(self, fd: int, workers: int) -> None:
        self.fd, self.workers = fd, workers
        memory, end = memoryview(mmap.mmap(fd, 0)), _figures_end(workers)
        self.salt = bytes(memory[:SALT_SIZE])
        self.drain = memory[SALT_SIZE:ROWS_START].cast("q")
        """When viewers begin to be refused, in ms as BEAT, or 0. The master writes it."""
        self._figures, self._buckets = memory[ROWS_START:end].cast("q"), memory[end:].cast("i")

    @classmethod
    def create(cls, workers: int, salt: bytes = b"") -> Self:
        fd = linux.memfd_create("board")
        os.write(fd, salt or os.urandom(SALT_SIZE))  # so that nobody can aim at another's buckets
        os.ftruncate(fd, _figures_end(workers) + 4 * BUCKETS * workers)
        board = cls(fd, workers)
        board.set_last_actor_id(secrets.choice(FIRST_ACTOR_IDS))
        return board

    @classmethod
    def open_existing(cls, fd: int) -> Self:
        """The number of workers follows from the file's size."""
        size_per_worker = _figures_end(1) - ROWS_START + 4 * BUCKETS
        return cls(fd, (os.fstat(fd).st_size - ROWS_START) // size_per_worker)

    def get_last_actor_id(self) -> int:
        """The highest of all workers."""
        return max(self._figures[Column.LAST_ACTOR_ID :: len(Column)])

    def set_last_actor_id(self, actor_id: int) -> None:
        """For the master, before it starts any worker."""
        for worker in range(self.workers):
            self.row(worker)[Column.LAST_ACTOR_ID] = actor_id

    def generate_actor_ids(self, worker: int) -> Iterator[int]:
        row, column = self.row(worker), Column.LAST_ACTOR_ID
        while True:
            row[column] += 1
            yield row[column]

    @property
    def server_id(self) -> str:
        return hashlib.sha256(self.salt).hexdigest()

    def row(self, worker: int) -> memoryview:
        return self._figures[worker * len(Column) : (worker + 1) * len(Column)]

    def total(self, column: Column) -> int:
        return sum(self._figures[column :: len(Column)])

    def add_for(self, worker: int, address: bytes, change: int) -> None:
        for bucket in self._buckets_of(address):
            self._buckets[worker * BUCKETS + bucket] += change

    def total_for(self, address: bytes) -> int:
        return min(sum(self._buckets[bucket::BUCKETS]) for bucket in self._buckets_of(address))

    def clear(self, worker: int) -> None:
        """For the master, once that worker's process has ended."""
        row = self.row(worker)
        if row[Column.CONNECTIONS] or row[Column.HLS_VIEWERS]:
            self._buckets[worker * BUCKETS : (worker + 1) * BUCKETS].cast("B")[:] = bytes(
                4 * BUCKETS
            )
        last_actor_id = row[Column.LAST_ACTOR_ID]
        row.cast("B")[:] = bytes(row.nbytes)
        row[Column.LAST_ACTOR_ID] = last_actor_id

    def _buckets_of(self, address: bytes) -> tuple[int, int]:
        digest = int.from_bytes(hashlib.blake2s(address, digest_size=8, key=self.salt).digest())
        half = BUCKETS // 2
        return digest % half, half + (digest >> 32) % half


def _figures_end(workers: int) -> int:
    return ROWS_START + 8 * len(Column) * workers
