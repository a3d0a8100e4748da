import contextlib
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanout.address import host_of
from fanout.errors import PeerError
from fanout.proxy.header import SIZE_LIMIT, parse_header
from tests.deployment.support import SIGNATURE, binary_header, proxy_block
from tests.support.wire import proxy_line

hosts, ports = st.ip_addresses().map(str), st.integers(0, 65535)
headers = st.builds(proxy_line, hosts, ports) | st.builds(proxy_block, hosts, ports)


@given(hosts, ports, st.none() | st.binary(max_size=60), st.binary())
def test_a_header_gives_its_client_and_its_size_once_it_is_whole(host, port, tlvs, rest):
    header = proxy_line(host, port) if tlvs is None else proxy_block(host, port, tlvs)
    assert {parse_header(header[:cut]) for cut in range(len(header))} == {None}
    size, client = parse_header(header + rest)
    assert (size, client.port) == (len(header), port)
    assert ip_address(client.host) == (
        getattr(ip_address(host), "ipv4_mapped", None) or ip_address(host)
    )


@given(headers, st.integers(0, 60), st.integers(0, 3), st.binary(max_size=4))
def test_a_damaged_header_is_refused_or_gives_a_usable_address(header, at, cut, patch):
    data = header[:at] + patch + header[at + cut :] + bytes(SIZE_LIMIT)
    with contextlib.suppress(PeerError):
        size, client = parse_header(data)
        assert size <= SIZE_LIMIT
        assert client is None or ip_address(host_of(str(client))) == ip_address(client.host)


@pytest.mark.parametrize(
    "header",
    [
        b"PROXY UNKNOWN\r\n",
        b"PROXY UNKNOWN ::1 ::1 1 2\r\n",
        binary_header(command=0x20, transport=0),
        binary_header(bytes(12), command=0x20),
        binary_header(transport=0),
        binary_header(bytes(216), transport=0x31),
    ],
)
def test_a_header_may_name_no_client(header):
    assert parse_header(header + b"GET") == (len(header), None)


@pytest.mark.parametrize("data", [b"\3", b"GET / ", b"POST / ", b"\r\nGET / "])
def test_a_missing_header_is_refused(data):
    with pytest.raises(PeerError, match="must send a PROXY header"):
        parse_header(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PROXY \r\n", "malformed"),
        (b"PROXY TCP4 ::1 ::1 1 2\r\n", "malformed"),
        (b"PROXY TCP4 192.0.2.1 192.0.2.256 1 2\r\n", "malformed"),
        (b"PROXY TCP6 fe80::1%eth0 ::1 1 2\r\n", "malformed"),
        (proxy_line("192.0.2.1", 65536), "malformed"),
        (b"PROXY UNKNOWN " + bytes(92) + b"\r\n", "over 107 bytes"),
        (binary_header(bytes(12), command=0x11), "malformed"),
        (binary_header(bytes(12), transport=0x41), "malformed"),
        (binary_header(bytes(11)), "malformed"),
        (SIGNATURE + b"\x21\x11\xff\xff", "over 4096 bytes"),
    ],
)
def test_a_wrong_header_is_refused(data, cause):
    with pytest.raises(PeerError, match=cause):
        parse_header(data)
