"""Fragmented MP4: an init segment for each run, and fragments that each stand alone."""

from fanout.kept import Kept
from fanout.media.frame import VIDEO
from fanout.media.payload import payload_of
from fanout.media.tags import read_tag
from fanout.packaging.boxes import boxes
from fanout.packaging.codecs import codec_string, parameter_sets
from fanout.packaging.lineup import Lineup
from fanout.packaging.remuxer import VIDEO_RATE, Remuxer
from fanout.packaging.track import Sample

OPTIONS = {
    "movflags": "empty_moov+delay_moov+default_base_moof+frag_custom+frag_discont+skip_trailer",
    "avoid_negative_ts": "disabled",
    "use_editlist": "0",
    "use_stream_ids_as_track_ids": "1",
    "video_track_timescale": str(VIDEO_RATE),
    "fflags": "+bitexact",
}


class Fragmenter:
    remuxer: Kept[Remuxer]
    codecs: Kept[str]
    init: Kept[bytes]
    _count: Kept[int]
    _sets: Kept[bytes]
    _repeats: Kept[bool]

    def __init__(self, lineup: Lineup, earlier: Fragmenter | None) -> None:
        """Waits for av. Raises CodecError."""
        self.remuxer = Remuxer(lineup, "MP4")
        tracks = self.remuxer.tracks
        records = {
            kind: self.remuxer.streams[kind].codec_context.extradata or b"" for kind in tracks
        }
        self.codecs = ",".join(codec_string(tracks[kind].codec, records[kind]) for kind in tracks)
        firsts = [
            Sample(kind, 0, 0, payload_of(first, read_tag(kind, first.data))[0], True, duration=1)
            for kind, first in lineup.firsts.items()
        ]
        self.init = _only(self.remuxer.mux("mp4", OPTIONS, firsts), b"ftyp", b"moov")
        self._count = earlier._count if earlier else 0
        self._sets = parameter_sets(tracks[VIDEO].codec, records[VIDEO]) if VIDEO in tracks else b""
        # FFmpeg ignores a second init segment, so after a change the key frames repeat it.
        self._repeats = bool(earlier and (earlier._repeats or earlier._sets != self._sets))

    def fragment(self, samples: list[Sample]) -> bytes:
        """Raises CodecError."""
        for sample in samples if self._repeats else ():
            if sample.starts and sample.kind == VIDEO:
                sample.data = self._sets + sample.data
        self._count = self._count % 0x7FFFFFFF + 1
        options = OPTIONS | {"fragment_index": str(self._count)}
        return _only(self.remuxer.mux("mp4", options, samples), b"moof", b"mdat")


def _only(data: bytes, *types: bytes) -> bytes:
    return b"".join([box for type, box in boxes(data) if type in types])
