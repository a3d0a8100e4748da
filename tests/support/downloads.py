"""Scripted HTTP viewers."""

import contextlib
import io
import re
import socket
import threading
import time
from http.client import HTTPResponse
from urllib.parse import urljoin

from tests.support import media, wire
from tests.support.waiting import until


class Download:
    """A continuous response, which is read only when the test says so."""

    def __init__(self, server, path, receive_buffer=None):
        server.clients.append(self)
        self.socket = socket.socket()
        self.socket.settimeout(20)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.connect(("127.0.0.1", server.http_port))
        self.socket.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        self.response = HTTPResponse(self.socket)
        self.response.begin()
        assert self.response.status == 200, self.response.read()

    def flv_tracks(self):
        """The flags of the file's header, which must be read before any tag."""
        header = self.response.read(13)
        assert header[:4] == b"FLV\1"
        return {name for name, bit in (("audio", 4), ("video", 1)) if header[4] & bit}

    def flv_tags(self):
        while header := self.response.read(11):
            body = self.response.read(size := int.from_bytes(header[1:4]))
            assert int.from_bytes(self.response.read(4)) == 11 + size
            time = int.from_bytes(header[7:8] + header[4:7], signed=True)
            yield wire.Message(header[0], time, 0, body)

    def flv_pictures_up_to(self, number):
        pictures = []
        for tag in self.flv_tags():
            if tag.type == wire.VIDEO and tag.body[1]:
                pictures.append(tag)
                if wire.number_of(tag.body) >= number:
                    break
        return pictures

    def play(self):
        """Decodes all that comes until the end."""
        return media.AvViewer(io.BytesIO(self.response.read())).finish()

    def close(self):
        self.response.close()
        self.socket.close()


class HlsPlayer:
    def __init__(self, server, path="/live/show.m3u8", **headers):
        self.server, self.first = server, server.get(path, **headers)
        assert self.first.status == 200, self.first.body
        self.url = urljoin(path, self.first.body.decode().split()[-1])

    def playlist(self):
        response = self.server.get(self.url)
        assert response.status == 200, response.body
        return response.body.decode()

    def wait_for(self, text, count=1):
        return until(lambda: (playlist := self.playlist()).count(text) >= count and playlist)

    def files(self, playlist=None):
        """The paths of the init segments and segments."""
        names = re.findall(r'[\w-]+\.m4s[^"\n]*', playlist or self.playlist())
        return [urljoin(self.url, name) for name in names]


class LivePublisher(threading.Thread):
    """Sends a clip in real time."""

    def __init__(self, server, flv, url=None, without=None):
        super().__init__(daemon=True)
        server.clients.append(self)
        self._publisher, self._closed = (
            media.AvPublisher(url or server.url(), flv),
            threading.Event(),
        )
        self._publisher.drop(without)
        self.start()

    def run(self):
        began = time.monotonic()
        with contextlib.suppress(OSError):  # its server may end first
            while not self._closed.wait(0.01):
                self._publisher.send(until_ms=1000 * (time.monotonic() - began))
            self._publisher.close()

    def close(self):
        self._closed.set()
        self.join()


def tag_value(playlist, name):
    return int(re.search(rf"#EXT-X-{name}:(\d+)", playlist)[1])
