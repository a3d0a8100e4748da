"""The header, in its text form (version 1) and its binary form (version 2), with no I/O."""

import re
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from fanout.address import Address
from fanout.errors import PeerError

TEXT, BINARY = SIGNATURES = b"PROXY ", b"\r\n\r\n\0\r\nQUIT\n"
TEXT_LIMIT, SIZE_LIMIT = 107, 4096
LINE = re.compile(rb"PROXY TCP([46]) ([\da-fA-F:.]+) ([\da-fA-F:.]+) (\d{1,5}) (\d{1,5})")
FIXED_SIZE = 16
LOCAL, RELAYED = 0x20, 0x21
ADDRESS_SIZES = {0x11: 4, 0x21: 16}
"""Of TCP over IPv4 and IPv6."""
OTHER_TRANSPORTS = (0x00, 0x12, 0x22, 0x31, 0x32)
MISSING = "an address in --proxies must send a PROXY header; list an HTTP cache in --caches"
MALFORMED = "its PROXY header is malformed"


class Header(NamedTuple):
    size: int
    client: Address | None = None
    """None if the proxy speaks for itself, as in a health check, or knows no address."""


def parse_header(data: bytes) -> Header | None:
    """From a connection's first bytes. None until there are enough. Raises PeerError."""
    if data.startswith(TEXT):
        return _parse_text(data)
    if data.startswith(BINARY):
        return _parse_binary(data)
    if TEXT.startswith(data) or BINARY.startswith(data):
        return None
    raise PeerError(MALFORMED if data.startswith((TEXT[:3], BINARY[:3])) else MISSING)


def _parse_text(data: bytes) -> Header | None:
    line, ending, _ = data[:TEXT_LIMIT].partition(b"\r\n")
    if not ending:
        if len(data) >= TEXT_LIMIT:
            raise PeerError(f"its PROXY line is over {TEXT_LIMIT} bytes")
        return None
    size = len(line + ending)
    if line.split(b" ")[1] == b"UNKNOWN":
        return Header(size)
    if (found := LINE.fullmatch(line)) is None or max(int(found[4]), int(found[5])) > 65535:
        raise PeerError(MALFORMED)
    family = IPv4Address if found[1] == b"4" else IPv6Address
    try:
        source, _destination = family(found[2].decode()), family(found[3].decode())
    except ValueError:
        raise PeerError(MALFORMED) from None
    return Header(size, _address(source, int(found[4])))


def _parse_binary(data: bytes) -> Header | None:
    if len(data) < FIXED_SIZE:
        return None
    command, transport, size = data[12], data[13], FIXED_SIZE + int.from_bytes(data[14:16])
    if command not in (LOCAL, RELAYED):
        raise PeerError(MALFORMED)
    if size > SIZE_LIMIT:
        raise PeerError(f"its PROXY header is over {SIZE_LIMIT} bytes")
    if len(data) < size:
        return None
    if command == LOCAL or transport in OTHER_TRANSPORTS:
        return Header(size)
    width, block = ADDRESS_SIZES.get(transport), data[FIXED_SIZE:size]
    if width is None or len(block) < 2 * width + 4:
        raise PeerError(MALFORMED)
    source = (IPv4Address if width == 4 else IPv6Address)(block[:width])
    return Header(size, _address(source, int.from_bytes(block[2 * width : 2 * width + 2])))


def _address(host: IPv4Address | IPv6Address, port: int) -> Address:
    """A proxy that listens on both families gives IPv4 clients in IPv6's form."""
    return Address(str(getattr(host, "ipv4_mapped", None) or host), port)
