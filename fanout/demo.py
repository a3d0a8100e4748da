"""Publishes a moving test picture and a tone. Standard input has the arguments, as JSON."""

import contextlib
import json
import os
import socket
import sys
import threading
import time
from fractions import Fraction

import av

from fanout.address import Address
from fanout.process import follow_master
from fanout.proxy.trust import is_listed

WIDTH, HEIGHT, RATE, SAMPLE_RATE = 640, 360, 25, 44100
SOURCES = (
    f"testsrc2=size={WIDTH}x{HEIGHT}:rate={RATE}[out0];sine=440:sample_rate={SAMPLE_RATE}[out1]"
)
X264 = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * RATE), "sc_threshold": "0"}


def publish(url: str) -> None:
    with av.open(SOURCES, format="lavfi") as source, av.open(url, "w", format="flv") as output:
        video = output.add_stream(
            "libx264", RATE, X264, width=WIDTH, height=HEIGHT, bit_rate=600_000
        )
        video.codec_context.time_base = Fraction(1, RATE)
        audio = output.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=64_000)
        began = time.monotonic()
        for frame in source.decode():
            if isinstance(frame, av.VideoFrame):
                frame.pict_type = av.video.frame.PictureType.NONE  # or each would be a key frame
                time.sleep(max(0, began + (frame.time or 0) - time.monotonic()))
                output.mux(video.encode(frame))
            elif isinstance(frame, av.AudioFrame):
                output.mux(audio.encode(frame))


def start_relay(address: Address, proxies: list[str]) -> Address:
    """Returns where av connects instead: it cannot send the header that `proxies` may require."""
    listener, server = socket.create_server(("127.0.0.1", 0)), socket.create_connection(address)
    if is_listed(server.getsockname()[0], proxies):
        server.sendall(b"PROXY UNKNOWN\r\n")

    def copy_bytes(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        os._exit(1)

    def relay_connection() -> None:
        with listener:
            encoder = listener.accept()[0]
        threading.Thread(target=copy_bytes, args=(server, encoder), daemon=True).start()
        copy_bytes(encoder, server)

    threading.Thread(target=relay_connection, daemon=True).start()
    return Address(*listener.getsockname())


def main(address: str, path: str, proxies: list[str]) -> None:
    target = start_relay(Address.parse(address), proxies) if proxies else address
    publish(f"rtmp://{target}/{path}")


if __name__ == "__main__":
    follow_master()
    try:
        main(*json.load(sys.stdin))
    except (av.FFmpegError, OSError) as error:  # its full text has the URL, and so the key
        sys.exit(f"the demo publisher stopped: {error.strerror}")
