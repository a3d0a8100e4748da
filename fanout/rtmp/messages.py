"""RTMP's message types, and the control messages and commands as bytes."""

import functools
from typing import Any

from fanout.rtmp import amf
from fanout.rtmp.chunk_writer import pack_message

SET_CHUNK_SIZE, ABORT, ACKNOWLEDGEMENT, USER_CONTROL, WINDOW_SIZE, PEER_BANDWIDTH = range(1, 7)
AMF3_DATA, AMF3_COMMAND, COMMAND = 15, 17, 20
STREAM_BEGIN, STREAM_EOF, PING, PONG = 0, 1, 6, 7
CONTROL_CHUNKS, COMMAND_CHUNKS = 2, 3


def control(type: int, value: int, suffix: bytes = b"") -> bytes:
    return pack_message(CONTROL_CHUNKS, type, 0, 0, (value & 0xFFFFFFFF).to_bytes(4) + suffix)


def user_control(event: int, value: int) -> bytes:
    return pack_message(CONTROL_CHUNKS, USER_CONTROL, 0, 0, event.to_bytes(2) + value.to_bytes(4))


def command(stream_id: int, *values: Any) -> bytes:
    return encoded_command(stream_id, amf.encode(*values))


def encoded_command(stream_id: int, body: bytes) -> bytes:
    return pack_message(COMMAND_CHUNKS, COMMAND, 0, stream_id, body)


def info(code: str, description: str, level: str = "status") -> dict[str, Any]:
    # Wirecast reads these by position.
    return {"level": level, "code": code, "description": description}


@functools.lru_cache(maxsize=64)
def status(stream_id: int, code: str, description: str, level: str = "status") -> bytes:
    return command(stream_id, "onStatus", 0, None, info(code, description, level))
