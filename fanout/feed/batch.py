"""What a Stream sends to the Writers."""

from msgspec import Struct

from fanout.media.frame import Frame
from fanout.rtmp.chunk_writer import unpack_steps

SPLICE = 40
"""The step that a viewer's clock takes across a skip or a new publisher, in ms."""


class Batch(Struct, array_like=True, gc=False):
    """Consecutive frames of one stream. A key frame always opens a new batch.

    It holds them as the RTMP chunks that viewers share. One block is far cheaper than many frames
    to keep and to send between workers. A packager's batches hold a container's bytes instead.
    """

    stream: str
    take: int
    """Identifies one publisher's unbroken run. Each take has its own clock."""
    number: int
    chunks: bytes
    weight: int
    """The number of frames."""
    times: dict[int, int]
    """The time of the last frame of each track that it has."""
    end: int
    """The latest time that the take has reached."""
    headers: list[Frame] | None
    """Only where a viewer can start: the metadata and codec headers in force."""
    made_at: float
    source: str = ""
    """The fallback stream that published these frames, or "" for the stream's own publisher."""

    def unpack(self) -> list[Frame]:
        return unpack_steps(self.chunks, self.times)
