"""Many streams in real time, each with a viewer, driven by one thread."""

import selectors
import threading
import time

from tests.support.clients import Publisher, Viewer, numbers


class Crowd(threading.Thread):
    """The streams are live/s0, live/s1 and so on, each with as many sounds as pictures."""

    def __init__(self, server, count, frames_per_second=25):
        super().__init__(daemon=True)
        server.clients.append(self)
        self.publishers = [Publisher(server, f"s{n}").send_headers() for n in range(count)]
        self.viewers = [Viewer(server, f"s{n}") for n in range(count)]
        self._rate, self._received = (
            frames_per_second,
            {viewer.socket: bytearray() for viewer in self.viewers},
        )
        self.sizes = [40] * count
        self.withheld = set()
        """The numbers of the streams that send nothing for now."""
        self._selector, self._closed = selectors.DefaultSelector(), threading.Event()
        for viewer in self.viewers:
            self._selector.register(viewer.socket, selectors.EVENT_READ)
        self._send_up_to(1)
        self.start()

    def run(self):
        began = time.monotonic()
        while not self._closed.wait(0.01):
            self._send_up_to(int((time.monotonic() - began) * self._rate) + 1)
            for key, _ in self._selector.select(0):
                self._received[key.fileobj] += key.fileobj.recv(1 << 20)

    def _send_up_to(self, due):
        for number, publisher in enumerate(self.publishers):
            if number not in self.withheld and (count := due - publisher.number) > 0:
                publisher.send_pictures(count, key_every=25, size=self.sizes[number], sound=True)

    def assert_nothing_was_lost(self):
        """Stops the streams after one more picture, and reads each viewer to its end."""
        self.close()
        self._send_up_to(max(publisher.number for publisher in self.publishers) + 1)
        for publisher, viewer in zip(self.publishers, self.viewers, strict=True):
            viewer.unread = self._received[viewer.socket]
            pictures = viewer.pictures_up_to(publisher.number - 1)
            assert numbers(pictures) == list(range(publisher.number))

    def close(self):
        self._closed.set()
        self.join()
        self._selector.close()
