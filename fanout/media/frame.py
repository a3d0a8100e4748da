"""The unit of media, in the form that RTMP and FLV share."""

from msgspec import Struct

AUDIO, VIDEO, DATA = 8, 9, 18
TRACKS = frozenset((AUDIO, VIDEO, DATA))


class Frame(Struct, array_like=True, gc=False):
    kind: int
    time: int
    """Milliseconds: on the encoder's clock when it arrives, and on the stream's in a batch."""
    data: bytes
    """The body of an FLV tag."""
