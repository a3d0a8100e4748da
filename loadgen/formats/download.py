"""Plays one endless HTTP response."""

from fanout.media.frame import Frame
from loadgen.formats.base import Format, Snapshot
from loadgen.formats.http import Response, request


class Download(Format):
    def __init__(self, host: str, path: str, container: Format) -> None:
        self._request, self._response = request(host, path), Response()
        self._container = container

    def read(self, data: bytes) -> list[Frame]:
        response, container = self._response, self._container
        body = response.feed(data)
        if response.status:
            response.expect_success()
        if not body and response.is_whole:
            raise EOFError
        frames = container.read(body)
        self.has_video, self.held = container.has_video, container.held
        self.breaks, container.breaks = container.breaks, 0
        return frames

    def snapshot(self, time: int) -> Snapshot | None:
        response = self._response
        return response.left, response.unread, self._container.snapshot(time)

    def restore(self, snapshot: Snapshot, time: int) -> None:
        self._response.left, self._response.unread, inner = snapshot
        self._container.restore(inner, time)

    @property
    def awaited(self) -> str:
        return "media" if self._response.status else "answer"

    def replies(self) -> bytes:
        request, self._request = self._request, b""
        return request
