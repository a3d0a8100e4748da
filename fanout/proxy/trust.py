"""Which addresses the operator has listed as load balancers or caches."""

import functools
import itertools
from ipaddress import ip_address, ip_network


def checked_network(text: str) -> str:
    """Raises ValueError."""
    try:
        network = ip_network(text)
    except ValueError:
        raise ValueError("Expected addresses or networks, such as 10.0.0.5,10.1.0.0/24") from None
    if not network.prefixlen:
        raise ValueError("Anyone could then claim any address: list only your own machines")
    return text


def is_listed(host: str, networks: list[str]) -> bool:
    return _is_within(host, tuple(networks))


def find_overlap(first: list[str], second: list[str]) -> tuple[str, str] | None:
    """A network from each list that have an address in common."""
    pairs = itertools.product(first, second)
    return next((pair for pair in pairs if _network(pair[0]).overlaps(_network(pair[1]))), None)


@functools.lru_cache(maxsize=1024)
def _is_within(host: str, networks: tuple[str, ...]) -> bool:
    address = ip_address(host)
    return any(address in network for network in map(_network, networks))


_network = functools.cache(ip_network)
