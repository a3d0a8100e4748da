"""The header checks that decide where a request comes from, and which sites may read it."""

import functools
import re
from http import HTTPStatus
from ipaddress import ip_address

from fanout.address import Address
from fanout.http.messages import HttpError, Request
from fanout.proxy.trust import is_listed

HOST_HEADER = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")
FORWARDED_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")
REFERER_ORIGIN = re.compile(rb"https?://([^/?#]*)")
SAME_SITE_ONLY = b"Cross-Origin-Resource-Policy: same-site\r\n"


def check_host(request: Request, listen_address: str, allow_hosts: list[str]) -> None:
    """For a loopback listener, which any web page can reach by DNS rebinding. Raises HttpError."""
    if not (header := request.headers.get(b"host")):
        raise HttpError(HTTPStatus.BAD_REQUEST, "the request has no Host header")
    if not _is_allowed_host(header, listen_address, tuple(allow_hosts)):
        raise HttpError(
            HTTPStatus.FORBIDDEN,
            "the Host header is not a loopback name, and is not listed in allow_hosts",
        )


def get_forwarded_host(request: Request, caches: list[str]) -> str:
    """The client of a listed cache: the last X-Forwarded-For entry that is not another cache.

    Earlier entries may be the client's own text. Raises HttpError.
    """
    entries = request.headers.get(b"x-forwarded-for", b"").decode("latin-1").split(",")
    for entry in reversed(entries):
        match = FORWARDED_WITH_PORT.fullmatch(entry := entry.strip())
        try:
            address = ip_address((match[1] or match[2] if match else entry).partition("%")[0])
        except ValueError:
            raise HttpError(
                HTTPStatus.BAD_REQUEST,
                "an address in caches must send its client's IP address in X-Forwarded-For",
            ) from None
        host = str(getattr(address, "ipv4_mapped", None) or address)
        if not is_listed(host, caches):
            break
    return host


def get_cross_origin_headers(request: Request, allow_origins: list[str]) -> bytes:
    """CORS governs scripts, and the resource policy a plain `<video>`, which sends no Origin."""
    if "*" in allow_origins:
        return b"Access-Control-Allow-Origin: *\r\n"
    headers = request.headers
    if origin := headers.get(b"origin"):
        if origin.decode("latin-1") in allow_origins:
            return b"Vary: Origin\r\nAccess-Control-Allow-Origin: %b\r\n" % origin
        return b"Vary: Origin\r\n" * bool(allow_origins) + SAME_SITE_ONLY
    if referer := REFERER_ORIGIN.match(headers.get(b"referer", b"")):
        # To Chromium, two ports of one IP address are different sites.
        is_same_host = _parse_host(referer[1]) == _parse_host(headers.get(b"host", b""))
        if is_same_host or referer[0].decode("latin-1") in allow_origins:
            return b"Vary: Origin, Referer\r\n"
    return b"Vary: Origin, Referer\r\n" * bool(allow_origins) + SAME_SITE_ONLY


def _parse_host(authority: bytes) -> str:
    """The host name or address without the port, or "" if `authority` is malformed."""
    match = HOST_HEADER.fullmatch(authority.strip().lower())
    return (match[1] or match[2]).decode().removesuffix(".") if match else ""


@functools.lru_cache(maxsize=64)
def _is_allowed_host(header: bytes, listen_address: str, allow_hosts: tuple[str, ...]) -> bool:
    host = _parse_host(header)
    if host in (*allow_hosts, "localhost", Address.parse(listen_address).host.lower()):
        return True
    try:
        return host.endswith(".localhost") or ip_address(host).is_loopback
    except ValueError:
        return False
