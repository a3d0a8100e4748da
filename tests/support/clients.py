"""Scripted RTMP clients, for when a test needs every byte and pause under its control."""

import socket

from tests.support import wire
from tests.support.waiting import until
from tests.support.wire import AAC_HEADER, AUDIO, AVC_HEADER, COMMAND, VIDEO


class Client:
    def __init__(
        self, server, app="live", receive_buffer=None, source="127.0.0.1", prefix=b"", tls=None
    ):
        server.clients.append(self)
        self.socket = socket.socket()
        self.socket.settimeout(20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.bind((source, 0))
        self.socket.connect(("127.0.0.1", server.port))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.unread = bytearray()
        """What someone else has taken off the socket."""
        self.reader, self.seen = wire.Reader(self.read), []
        self.send(prefix + b"\3" + bytes(1536))
        self.send(self.read(3073)[1:1537])
        self.send(wire.command("connect", 1, {"app": app}))
        self.result()
        self.stream_id = self.create_stream()

    def create_stream(self):
        self.send(wire.command("createStream", 2, None))
        return int(self.result()[3])

    def send(self, data):
        self.socket.sendall(data)

    def call(self, name, *arguments):
        self.send(wire.command(name, 0, None, *arguments, stream_id=self.stream_id))

    def read(self, count):
        data = bytes(self.unread[:count])
        del self.unread[:count]
        while len(data) < count:
            if not (piece := self.socket.recv(count - len(data))):
                raise EOFError
            data += piece
        return data

    def next(self, *types):
        while True:
            self.seen.append(message := self.reader.next())
            if message.type in types:
                return message

    def result(self):
        return wire.unamf(self.next(COMMAND).body)

    def status(self):
        while (values := self.result())[0] != "onStatus":
            pass
        return values[3]

    def wait_for_close(self):
        try:
            while self.socket.recv(1 << 16):
                pass
        except ConnectionResetError:
            pass

    def close(self):
        self.socket.close()


class Publisher(Client):
    """Its frames are numbered, so that a viewer can tell which it got."""

    def __init__(self, server, name="show", **options):
        super().__init__(server, **options)
        self.call("publish", name, "live")
        self.answer = self.status()
        self.number = self.time = 0

    def frame(self, type, time, body):
        return wire.message(type, time, body, channel=type, stream_id=self.stream_id)

    def send_headers(self):
        self.send(self.frame(VIDEO, 0, AVC_HEADER) + self.frame(AUDIO, 0, AAC_HEADER))
        return self

    def pictures(self, count, key_every=10, size=40, sound=False):
        data = []
        for _ in range(count):
            body = wire.video(self.number, self.number % key_every == 0, size)
            data.append(self.frame(VIDEO, self.time, body))
            if sound:
                data.append(self.frame(AUDIO, self.time + 5, wire.audio(self.number)))
            self.time += 40
            self.number += 1
        return b"".join(data)

    def send_pictures(self, *arguments, **options):
        self.send(self.pictures(*arguments, **options))

    def sync(self):
        """Returns once the server has read everything sent so far."""
        self.send(wire.message(4, 0, b"\0\6ping", channel=2))
        while self.next(4).body != b"\0\7ping":
            pass


class Viewer(Client):
    def __init__(self, server, name="show", **options):
        super().__init__(server, **options)
        self.play(name)

    def play(self, name):
        self.call("play", name)
        while (status := self.status())["code"] != "NetStream.Play.Start":
            assert status["level"] == "status", status

    def frame(self, *types):
        """The next frame that is not a codec header."""
        while (message := self.next(*types or (AUDIO, VIDEO))).body[1] == 0:
            pass
        return message

    def pictures_up_to(self, number):
        frames = [self.frame(VIDEO)]
        while wire.number_of(frames[-1].body) < number:
            frames.append(self.frame(VIDEO))
        return frames


def numbers(frames):
    return [wire.number_of(frame.body) for frame in frames]


def join_across(server, start, stop=Client.close):
    """Start viewers until the kernel hands one to the worker that does not have the stream."""
    home, known = server.only("stream").worker, {row.id for row in server.actors("viewer")}
    for _ in range(40):
        viewer = start()
        row = until(lambda: [row for row in server.actors("viewer") if row.id not in known])[0]
        if row.worker != home:
            server.settle()
            return viewer
        known.add(row.id)
        stop(viewer)
    raise AssertionError("no viewer landed on the other worker")


def refusal(server, name="show", **options):
    """Why a viewer is refused, or None if it plays."""
    client = Client(server, **options)
    client.call("play", name)
    status = client.status()
    return status["description"] if status["level"] == "error" else None
