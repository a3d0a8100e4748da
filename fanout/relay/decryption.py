"""Decrypts HLS segments with av's `crypto` protocol, since the standard library has no AES."""

import os

import av

from fanout import linux


def decrypt_segment(ciphertext: bytes, key: str, iv: str) -> bytes:
    """AES-128-CBC. `key` and `iv` are hexadecimal."""
    with os.fdopen(linux.memfd_create("segment"), "w+b") as file:
        file.write(ciphertext)
        file.seek(0)
        options = {"key": key, "iv": iv, "raw_packet_size": "65536"}
        with av.open(f"crypto:pipe:{file.fileno()}", format="data", options=options) as plaintext:
            return b"".join(map(bytes, plaintext.demux()))
