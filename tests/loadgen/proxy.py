"""Stands between viewers and a server, and mistreats what the server sends them."""

import contextlib
import itertools
import socket
import threading

from tests.support import wire

HANDSHAKE = 3073
VICTIM = 75
"""Which of a viewer's pictures is mistreated: past the server's cache, and into shared parsing."""


class Proxy:
    """`meddle(viewer, body)` gives the body to pass on, or None. The publisher dials first."""

    def __init__(self, server, meddle, publishers=1):
        self._server, self._meddle = server, meddle
        self._numbers = itertools.count(-publishers)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rtmp://127.0.0.1:{self._listener.getsockname()[1]}/live/show"
        self.requests = {}
        server.clients.append(self)
        start(self._accept)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        while True:
            start(self._serve, self._listener.accept()[0], next(self._numbers))

    def _serve(self, client, number):
        with client, socket.create_connection(("127.0.0.1", self._server.port)) as upstream:
            start(self._pass_requests, client, upstream, number)
            try:
                self._pass_answers(upstream.makefile("rb"), client, number)
            finally:
                client.shutdown(socket.SHUT_RDWR)

    def _pass_requests(self, client, upstream, number):
        self.requests[number] = bytearray()
        while data := client.recv(1 << 16):
            self.requests[number] += data
            upstream.sendall(data)

    def _pass_answers(self, upstream, client, number):
        def read(count):
            if len(data := upstream.read(count)) < count:
                raise EOFError
            return data

        client.sendall(read(HANDSHAKE))
        reader, pictures, times, size = wire.Reader(read), itertools.count(), {}, 128
        while True:
            type, time, stream_id, body = reader.next()
            is_victim = type == wire.VIDEO and next(pictures) == VICTIM
            if is_victim and (body := self._meddle(number, body)) is None:
                continue
            form = int(type in times and type in (wire.AUDIO, wire.VIDEO))
            step, times[type] = time - form * times.get(type, 0), time
            options = {"form": form, "channel": type + 2, "stream_id": stream_id, "size": size}
            client.sendall(wire.message(type, step, body, **options))
            if type == 1:
                size = int.from_bytes(body)


def start(function, *arguments):
    def run():
        with contextlib.suppress(OSError, EOFError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()
