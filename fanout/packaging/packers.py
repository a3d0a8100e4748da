"""The continuous formats. A packer serves one run, and takes over from the one before."""

from typing import ClassVar, NamedTuple, Self

from fanout.kept import Kept
from fanout.media.frame import AUDIO, DATA
from fanout.packaging import flv
from fanout.packaging.lineup import Lineup, Piece
from fanout.packaging.mp4 import Fragmenter
from fanout.packaging.remuxer import Remuxer, Samples
from fanout.packaging.track import Sample

TS_PACKET = 188


class Packed(NamedTuple):
    data: bytes
    weight: int
    starts: bool


class Packer:
    """Its constructor may wait, and any method may raise CodecError."""

    writes: ClassVar[int]
    """What a batch costs, in socket writes."""
    last_time: ClassVar[int] = 1 << 62
    """Past this, in ms, the clock has to start again."""
    content_type: Kept[str]
    layout: Kept[bytes] = b""
    """A viewer cannot carry on if this changes."""
    opening: Kept[bytes] = b""
    """Sent to each viewer once."""
    setup: Kept[bytes] = b""
    """Sent before a viewer's first frame, and whenever it has changed."""

    def __init__(self, lineup: Lineup, earlier: Self | None) -> None:
        raise NotImplementedError

    def pack(self, piece: Piece | None) -> list[Packed]:
        """None closes the run."""
        raise NotImplementedError


class FlvPacker(Packer):
    writes, content_type = 4, "video/x-flv"
    last_time = (1 << 31) - 3_600_000  # mpegts.js reads the time as signed
    _kinds: Kept[set[int]]

    def __init__(self, lineup: Lineup, earlier: Self | None) -> None:
        self.opening = flv.file_header(lineup) + flv.metadata_tag(lineup)
        self.setup = flv.header_tags(lineup)
        self._kinds = {DATA, *lineup.firsts}

    def pack(self, piece: Piece | None) -> list[Packed]:
        if not piece or not (frames := [one for one in piece.frames if one.kind in self._kinds]):
            return []
        return [Packed(flv.pack_tags(frames), len(frames), piece.starts)]


class AvPacker(Packer):
    writes = 40

    @property
    def remuxer(self) -> Remuxer:
        raise NotImplementedError

    def pack(self, piece: Piece | None) -> list[Packed]:
        cuts: list[Samples] = self.remuxer.add(piece) if piece else self.remuxer.finish()
        return [Packed(self._mux(samples), len(samples), starts) for samples, starts in cuts]

    def _mux(self, samples: list[Sample]) -> bytes:
        raise NotImplementedError


class Mp4Packer(AvPacker):
    _fragmenter: Kept[Fragmenter]

    def __init__(self, lineup: Lineup, earlier: Self | None) -> None:
        self._fragmenter = Fragmenter(lineup, earlier._fragmenter if earlier else None)
        self.setup = self._fragmenter.init
        self.content_type = f'video/mp4; codecs="{self._fragmenter.codecs}"'
        tracks = self.remuxer.tracks
        self.layout = " ".join(track.codec for track in tracks.values()).encode()
        if sound := tracks.get(AUDIO):  # FFmpeg would go on with the old rate and channels
            self.layout += b" %d %b" % (sound.rate, sound.header)

    @property
    def remuxer(self) -> Remuxer:
        return self._fragmenter.remuxer

    def _mux(self, samples: list[Sample]) -> bytes:
        return self._fragmenter.fragment(samples)


class TsPacker(AvPacker):
    content_type = "video/mp2t"
    _remuxer: Kept[Remuxer]
    _counters: Kept[dict[int, int]]
    _version: Kept[int]
    _options: Kept[dict[str, str]]

    def __init__(self, lineup: Lineup, earlier: Self | None) -> None:
        self._remuxer = Remuxer(lineup, "MPEG-TS")
        self._counters = earlier._counters if earlier else {}
        self._version = (earlier._version + 1) % 32 if earlier else 0
        self._options = {
            "tables_version": str(self._version),
            "max_delay": "300000",  # how far the clock reference runs behind, in µs
            "pat_period": "3600",
            "sdt_period": "3600",
            "omit_video_pes_length": "0",  # or players hold each picture until the next
        }

    @property
    def remuxer(self) -> Remuxer:
        return self._remuxer

    def _mux(self, samples: list[Sample]) -> bytes:
        data = bytearray(self.remuxer.mux("mpegts", self._options, samples))
        while data and not samples[0].starts and not 0x100 <= _pid(data, 0) < 0x1000:
            del data[:TS_PACKET]  # the tables are needed only where a viewer can start
        counters = self._counters
        for at in range(0, len(data), TS_PACKET):  # each new muxer has counted from zero
            pid, flags = _pid(data, at), data[at + 3]
            counters[pid] = count = counters.get(pid, -1) + (flags >> 4 & 1) & 15
            data[at + 3] = flags & 0xF0 | count
        return bytes(data)


def _pid(data: bytearray, at: int) -> int:
    return (data[at + 1] & 31) << 8 | data[at + 2]


PACKERS: dict[str, type[Packer]] = {"flv": FlvPacker, "ts": TsPacker, "mp4": Mp4Packer}
