"""Walks the boxes of an MP4 that av has written."""

from collections.abc import Iterator

from fanout.packaging.codecs import CodecError

BOX_HEADER = 8


def boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """The type of each box, with the whole box. Raises CodecError."""
    view = memoryview(data)
    while view:
        if (size := int.from_bytes(view[:4])) < BOX_HEADER:  # av gave up on it, and said nothing
            raise CodecError("the stream cannot be written as mp4: a frame is malformed")
        yield bytes(view[4:8]), view[:size]
        view = view[size:]
