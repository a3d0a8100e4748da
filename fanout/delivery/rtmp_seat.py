"""An RTMP viewer in the Writer, which has a clock and a choice of tracks of its own."""

from fanout.delivery.messages import Lend, Steer
from fanout.delivery.seat import FramesOf, Seat
from fanout.feed.batch import SPLICE, Batch
from fanout.media.frame import AUDIO, DATA, TRACKS, Frame
from fanout.media.payload import is_header
from fanout.rtmp.chunk_writer import pack_anchor

MAX_PIECES = 256
"""Only a viewer that sends commands and reads no replies gets this many."""


class RtmpSeat(Seat):
    __slots__ = ()
    metadata_prefix = b""

    def __init__(self, loan: Lend) -> None:
        super().__init__(loan)
        self.unanchored, self.place.unanchored = self.place.unanchored, TRACKS

    def start_afresh(self, batch: Batch, headers: list[Frame], frames_of: FramesOf) -> bool:
        place = self.place
        place.began = min([frame.time for frame in frames_of(batch)])
        place.zero = place.began - (0 if place.clock is None else place.clock + SPLICE)
        self.unanchored = TRACKS
        self._announce(headers, TRACKS, place.began)
        return True

    def commit(self, batch: Batch, frames_of: FramesOf) -> None:
        if self.place.unmuting and batch.headers is not None:
            self._announce(batch.headers, self.place.unmuting, frames_of(batch)[0].time)
        if self.unanchored.isdisjoint(batch.times):
            self.pieces.append(batch.chunks)
        elif own := self._pack_own(frames_of(batch)):
            self.pieces.append(own)

    def steer(self, wish: Steer) -> None:
        place = self.place
        if wish.replies:
            self.pieces.append(wish.replies)
        if wish.paused is not None:
            place.paused = wish.paused
        for kind, wanted in wish.tracks.items():
            if wanted:
                place.unmuting |= place.muted & {kind}
            else:
                place.muted |= {kind}
                place.unmuting -= {kind}
                self.unanchored |= {kind}

    def _announce(self, headers: list[Frame], tracks: frozenset[int], time: int) -> None:
        place = self.place
        if place.unmuting:
            place.muted, place.unmuting = place.muted - place.unmuting, frozenset()
        for header in headers:
            if header.kind not in tracks or header.kind in place.muted:
                continue
            if header.kind == DATA:
                # FFmpeg takes metadata in mid-stream for a new track, so only news goes out.
                if header.data == place.metadata:
                    continue
                place.metadata = header.data
                header = Frame(DATA, time, self.metadata_prefix + header.data)
            self.pieces.append(pack_anchor(header, time - place.zero, place.stream_id))

    def _pack_own(self, frames: list[Frame]) -> bytes:
        """Each frame under a full header, which anchors its track."""
        place, parts, anchored = self.place, [], set()
        for frame in frames:
            if frame.kind in place.muted:
                continue
            if frame.time >= place.began:
                anchored.add(frame.kind)
            elif frame.kind == AUDIO and not is_header(frame):
                continue  # sound from before the first picture
            time = max(frame.time, place.began) - place.zero
            parts.append(pack_anchor(frame, time, place.stream_id))
        self.unanchored -= anchored
        return b"".join(parts)
