"""The server under the soak: what is done to it, and what is read from it."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

from fanout.control.client import Control
from fanout.control.reports import Moment, Reloaded, StreamRow
from fanout.control.requests import Reload, Streams, Top
from loadgen import sockets, usage
from loadgen.launch import FANOUT, Running
from loadgen.messages import clock
from loadgen.soak.record import Census, Kill

SURVIVOR, VICTIM = 0, 1
"""A replaced worker starts afresh and would hide a leak, so one is never killed."""
HANDLERS = Path(__file__).with_name("handlers.py").read_text()
GRACE = 8
SERVER = FANOUT._replace(config=HANDLERS, config_name="rules.py").with_flags(
    *("--workers", "2", "--handlers", "$config", "--grace", str(GRACE))
)


class Subject:
    def __init__(self, server: Running, control: Control) -> None:
        """One control connection serves throughout, since each counts in a census."""
        self.server, self._ask = server, control.ask

    @property
    def is_ready(self) -> bool:
        return len(self.workers()) == len((SURVIVOR, VICTIM))

    def workers(self) -> dict[int, int]:
        """Their pids."""
        processes = self._ask(Top(limit=0), Moment).processes
        return {each.worker: each.pid for each in processes if each.worker is not None}

    def streams_on_victim(self) -> dict[str, StreamRow]:
        rows = self._ask(Streams(), list[StreamRow])
        return {row.name: row for row in rows if row.worker == VICTIM}

    def reload(self, edition: int) -> None:
        self.server.config.write_text(f"{HANDLERS}\n\nEDITION = {edition}\n")
        self._ask(Reload(), Reloaded)

    def kill_victim(self) -> Kill:
        pid, streams = self.workers()[VICTIM], set(self.streams_on_victim())
        stopped_at = clock()
        os.kill(pid, signal.SIGSTOP)  # so that it takes no client after they are listed
        try:
            connections = sockets.connections(pid)
            return Kill(stopped_at, clock(), pid, connections, streams)
        finally:
            os.kill(pid, signal.SIGKILL)

    def census(self) -> Census:
        actors = self._ask(Top(limit=sys.maxsize), Moment).actors
        pids = {f"worker {number}": pid for number, pid in self.workers().items()}
        descriptors = {name: len(sockets.descriptors(pid)) for name, pid in pids.items()}
        others = set(usage.family(self.server.pid)) - set(pids.values())
        descriptors["master"] = sum(len(sockets.descriptors(pid)) for pid in others)
        return Census(descriptors, dict(Counter(actor.kind for actor in actors)))

    def memory(self, survivor: int) -> dict[str, float]:
        family = usage.family(self.server.pid)
        parts = {"master": family[:2], "survivor": [survivor], "all": family}
        return {name: usage.resident_mb(pids) for name, pids in parts.items()}
