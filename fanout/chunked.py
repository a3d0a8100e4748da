"""HTTP's chunked coding, without which a player cannot tell the end of a stream from a fault."""

CHUNKED, LAST_CHUNK = b"Transfer-Encoding: chunked\r\n", b"0\r\n\r\n"


def as_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def out_of_chunk(chunk: bytes) -> memoryview:
    return memoryview(chunk)[chunk.find(b"\n") + 1 : -2]
