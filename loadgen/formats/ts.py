"""Reads MPEG-TS with one programme."""

import struct

from fanout.errors import PeerError
from fanout.media.frame import Frame
from loadgen.formats import elementary
from loadgen.formats.base import LARGEST, Format, Snapshot

PACKET, SYNC = 188, 0x47
STARTS_UNIT, HAS_ADAPTATION, HAS_PAYLOAD, DISCONTINUITY = 0x400000, 0x20, 0x10, 0x80
PICTURES = {0x1B: elementary.h264, 0x24: elementary.hevc}
SOUNDS = dict.fromkeys((0x03, 0x04, 0x06, 0x11, 0x81, 0x87), elementary.other_sound)
READERS = PICTURES | SOUNDS | {0x0F: elementary.aac}
"""By stream type."""

_each_packet = struct.Struct(">I184s").iter_unpack


class Ts(Format):
    """A frame of no declared length is whole only when the next begins, as for any player."""

    def __init__(self) -> None:
        self._unread = b""
        self._map_pid = -1
        self._types: dict[int, int] = {}
        self._counters: dict[int, int] = {}
        self._open: dict[int, bytearray] = {}
        """Each of the three is by PID."""

    def read(self, data: bytes) -> list[Frame]:
        data, frames = self._unread + data, list[Frame]()
        whole = len(data) - len(data) % PACKET
        self._unread, counters, open_units = data[whole:], self._counters, self._open
        try:
            for head, payload in _each_packet(data[:whole]):
                if head >> 24 != SYNC:
                    raise PeerError("a TS packet lacks its sync byte")
                if not head & HAS_PAYLOAD:
                    continue
                pid = head >> 8 & 0x1FFF
                if head & HAS_ADAPTATION:
                    if payload[0] and payload[1] & DISCONTINUITY:
                        counters.pop(pid, None)
                    payload = payload[1 + payload[0] :]
                if pid not in self._types:
                    if head & STARTS_UNIT and pid in (0, self._map_pid):
                        self._read_table(pid, payload[1 + payload[0] :])
                    continue
                self.breaks += counters.get(pid, head & 15) != head & 15
                counters[pid] = head + 1 & 15
                if head & STARTS_UNIT:
                    self._finish(pid, frames)
                    open_units[pid] = bytearray(payload)
                elif pid in open_units:
                    open_units[pid] += payload
            for pid, unit in list(open_units.items()):
                if 6 < 6 + int.from_bytes(unit[4:6]) <= len(unit):
                    self._finish(pid, frames)
        except IndexError:
            raise PeerError("a TS table or header is cut short") from None
        self.held = sum(map(len, open_units.values()))
        if self.held > LARGEST:
            raise PeerError("a frame in the TS has no end")
        return frames

    def snapshot(self, time: int) -> Snapshot:
        units = {pid: bytes(unit) for pid, unit in self._open.items()}
        tables = (tuple(sorted(table.items())) for table in (self._types, self._counters, units))
        return "ts", time, self._unread, self._map_pid, *tables

    def restore(self, snapshot: Snapshot, time: int) -> None:
        _, _, self._unread, self._map_pid, types, counters, units = snapshot
        self._types, self._counters = dict(types), dict(counters)
        self._open = {pid: bytearray(unit) for pid, unit in units}

    def _read_table(self, pid: int, section: bytes) -> None:
        end = (int.from_bytes(section[1:3]) & 0xFFF) - 1  # without its checksum
        if not pid:
            for at in range(8, min(end, len(section)), 4):
                if any(section[at : at + 2]):  # programme 0 is the network's table
                    self._map_pid = int.from_bytes(section[at + 2 : at + 4]) & 0x1FFF
            return
        at, self._types = 12 + (int.from_bytes(section[10:12]) & 0xFFF), {}
        while at < end:
            if section[at] in READERS:
                self._types[int.from_bytes(section[at + 1 : at + 3]) & 0x1FFF] = section[at]
            at += 5 + (int.from_bytes(section[at + 3 : at + 5]) & 0xFFF)
        self.has_video = not PICTURES.keys().isdisjoint(self._types.values())

    def _finish(self, pid: int, frames: list[Frame]) -> None:
        if (unit := self._open.pop(pid, None)) is None or pid not in self._types:
            return
        if not unit.startswith(elementary.START_CODE) or not unit[7] & 0x80:
            raise PeerError("a PES packet lacks its start code or its time")
        at = 14 if unit[7] & 0x40 else 9  # the decoding time, if it differs
        stamp = int.from_bytes(unit[at : at + 5])
        ticks = (stamp >> 33 & 7) << 30 | (stamp >> 17 & 0x7FFF) << 15 | stamp >> 1 & 0x7FFF
        frames += READERS[self._types[pid]](ticks // 90, bytes(unit[9 + unit[8] :]))
