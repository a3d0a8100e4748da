import contextlib
import socket
import struct
from http.client import HTTPResponse
from ipaddress import ip_address

from fanout.control.reports import PublishTo
from fanout.control.requests import Key

SIGNATURE = bytes.fromhex("0d0a0d0a000d0a515549540a")


def binary_header(block=b"", command=0x21, transport=0x11):
    return SIGNATURE + struct.pack("!BBH", command, transport, len(block)) + block


def proxy_block(host, port=4000, tlvs=b""):
    """A PROXY header of version 2."""
    source = ip_address(host).packed
    block = source + bytes(len(source)) + struct.pack("!HH", port, 1935) + tlvs
    return binary_header(block, transport=0x11 if len(source) == 4 else 0x21)


def with_key(server, name="show"):
    return f"{name}?key={server.ask(Key(f'live/{name}'), PublishTo).key}"


def dial(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), 20, (source, 0))


def fetch(port, path, prefix=b"", source="127.0.0.1", **headers):
    """The whole response, with its `body`."""
    with dial(port, source) as sock:
        lines = [f"{name}: {value}" for name, value in ({"Host": "localhost"} | headers).items()]
        sock.sendall(prefix + "\r\n".join([f"GET {path} HTTP/1.1", *lines, "", ""]).encode())
        with contextlib.closing(HTTPResponse(sock)) as response:
            response.begin()
            response.body = response.read()
    return response
