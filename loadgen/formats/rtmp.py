"""Plays an RTMP stream."""

from fanout.media.frame import Frame
from fanout.rtmp.client import Client
from loadgen.formats.base import Format, Snapshot
from loadgen.formats.chunks import Reader


def awaited_by(client: Client) -> str:
    if client.handshake_left:
        return "handshake"
    return "answer" if client.publishes or not client.stream_id else "media"


class Rtmp(Format):
    def __init__(self, app: str, url: str, name: str) -> None:
        self._reader = Reader()
        self._client = Client(chunks=self._reader, app=app, url=url, name=name)

    def read(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        self._reader.is_personal = False
        self._client.feed(data)
        self._client.read(frames)
        self.held = self._reader.held
        return frames

    def snapshot(self, time: int) -> Snapshot | None:
        return self._reader.snapshot(time)

    def restore(self, snapshot: Snapshot, time: int) -> None:
        self._reader.restore(snapshot, time)

    @property
    def is_personal(self) -> bool:
        return self._reader.is_personal

    @property
    def awaited(self) -> str:
        return awaited_by(self._client)

    def pass_over(self, size: int) -> None:
        self._client.received += size

    def replies(self) -> bytes:
        client = self._client
        if client.received - client.acknowledged >= client.window:
            client.feed(b"")  # which acknowledges
        replies, client.outgoing = client.outgoing, b""
        return replies
