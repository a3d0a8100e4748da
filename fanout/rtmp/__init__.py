"""The RTMP protocol, with no I/O: bytes in, events out."""
