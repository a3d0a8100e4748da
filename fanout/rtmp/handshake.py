"""The server's side of both RTMP handshakes: the plain echo and Flash's digest."""

import hmac
import random

from fanout.errors import UNLISTED_PROXY, PeerError

VERSION = 3
PACKET_SIZE, DIGEST_SIZE = 1536, 32
HELLO_SIZE = 1 + PACKET_SIZE
CLIENT_KEY = b"Genuine Adobe Flash Player 001"
SERVER_KEY = b"Genuine Adobe Flash Media Server 001"
REPLY_KEY = SERVER_KEY + bytes.fromhex(
    "f0eec24a8068bee82e00d0d1029e7e576eec5d2d29806fab93b8e636cfeb31ae"
)
SERVER_VERSION = bytes([4, 5, 0, 1])
DIGEST_BLOCKS = (8, 772)
FILLER = random.randbytes(PACKET_SIZE - 8)  # it protects nothing, so one draw serves everyone


def check_version(first_byte: int) -> None:
    if first_byte in (6, 8, 9):
        raise PeerError("encrypted RTMPE is not supported")
    if first_byte == 0x16:
        raise PeerError("this port speaks RTMP, and the client began with TLS")
    if first_byte in b"P\r":
        raise PeerError(f"this port speaks RTMP; {UNLISTED_PROXY}")
    if first_byte >= 32:  # the specification keeps these apart from text protocols
        raise PeerError("this port speaks RTMP, and the client does not")


def answer(c1: bytes) -> bytes:
    """S0, S1 and S2."""
    if any(c1[4:8]):
        for block in DIGEST_BLOCKS:
            at, digest = _digest(c1, block, CLIENT_KEY)
            if c1[at : at + DIGEST_SIZE] == digest:
                return _signed_answer(block, digest)
    return b"%c%b%b%b" % (VERSION, bytes(8), FILLER, c1)


def _signed_answer(block: int, client_digest: bytes) -> bytes:
    s1 = bytes(4) + SERVER_VERSION + FILLER
    at, digest = _digest(s1, block, SERVER_KEY)
    s2 = FILLER[: PACKET_SIZE - DIGEST_SIZE]
    signature = hmac.digest(hmac.digest(REPLY_KEY, client_digest, "sha256"), s2, "sha256")
    return b"".join((bytes([VERSION]), s1[:at], digest, s1[at + DIGEST_SIZE :], s2, signature))


def _digest(packet: bytes, block: int, key: bytes) -> tuple[int, bytes]:
    """Where the packet's digest belongs, and what it should be."""
    at = block + 4 + sum(packet[block : block + 4]) % 728
    return at, hmac.digest(key, packet[:at] + packet[at + DIGEST_SIZE :], "sha256")
