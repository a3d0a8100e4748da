"""HOST:PORT."""

import functools
import ipaddress
import re
import socket
from typing import NamedTuple, Self

PATTERN = re.compile(r"\s*(?:\[([0-9a-fA-F:.%\w]+)\]|([\w.-]+)):([0-9]{1,5})\s*")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = PATTERN.fullmatch(text)
        if match is None or int(match[3]) > 65535:
            raise ValueError("Expected HOST:PORT, such as 127.0.0.1:1935 or [::]:1935")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        """Only for the address that a socket is bound to, which is never a name."""
        return ipaddress.ip_address(self.host).is_loopback

    def for_clients(self, local: bool = False) -> Self:
        """Nobody can connect to a wildcard, so name this machine instead."""
        loopback = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host)
        if loopback is None:
            return self
        return self._replace(host=loopback if local else socket.gethostname())


def host_of(address: str) -> str:
    """A client's IP address, out of its HOST:PORT."""
    return address.rpartition(":")[0].strip("[]").removeprefix("::ffff:")


@functools.lru_cache(maxsize=1024)
def get_client_network(host: str) -> str:
    """What limits and blocks treat as one client: in IPv6 a /64, which one machine commonly has."""
    address = ipaddress.ip_address(host)
    if address.version == 4 or address.is_loopback:
        return str(address)
    return str(ipaddress.ip_network((address.packed, 64), strict=False))
