"""Answers a request for a recording, or for a range of one."""

import errno
import re
from http import HTTPStatus
from typing import Self
from urllib.parse import parse_qsl

from msgspec import Struct

from fanout.connection.seating import admit_viewer
from fanout.context.context import Context
from fanout.errors import PeerError
from fanout.http.messages import HttpError, Request, Response, refusal
from fanout.http.routes import Route
from fanout.recording.disk import Disk, DiskError
from fanout.recording.jobs import Read
from fanout.recording.layout import Place

PIECE = 128 << 10
RANGE = re.compile(rb"bytes=(\d{0,30})-(\d{0,30})", re.IGNORECASE)
NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENXIO)
MISSING = "there is no such recording"
HEADERS = b"Accept-Ranges: bytes\r\nAccess-Control-Expose-Headers: Content-Range\r\n"


class Download(Struct, dict=True):
    """The pieces of a file that a client has yet to get."""

    place: Place
    offset: int
    end: int

    def on(self, disk: Disk) -> Self:
        vars(self)["disk"] = disk
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if (count := min(PIECE, self.end - self.offset)) <= 0:
            raise StopIteration
        disk: Disk = vars(self)["disk"]
        data = disk.read(Read(self.place, self.offset, count)).data
        if len(data) < count:
            raise DiskError(errno.ESTALE, "the file has shrunk")
        self.offset += count
        disk.bytes_served += count
        return data


def serve_recording(context: Context, route: Route, request: Request, host: str) -> Response:
    """Waits for the disk. Raises HttpError or PeerError."""
    settings, disk = context.settings, context.archive.queues.disk
    if not (settings.record and settings.serve_recordings):
        raise HttpError(HTTPStatus.NOT_FOUND, MISSING)
    query = dict(parse_qsl(request.query.decode(errors="replace"), keep_blank_values=True))
    root, name = settings.record, admit_viewer(context, route.name, query, host, route.protocol)
    place = Place(root, name, route.file)
    try:
        file_info = disk.read(Read(place, 0, 0))
    except DiskError as error:
        if error.errno in NOT_THERE:
            raise HttpError(HTTPStatus.NOT_FOUND, MISSING) from None
        raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "the disk is not answering") from None
    size, fallback = file_info.size, file_info.fallback
    # If on_play renames the request, it has admitted the client to a different stream.
    if fallback and admit_viewer(context, fallback, query, host, route.protocol) != fallback:
        raise PeerError("on_play does not admit this request to the recording's fallback stream")
    response = Response(content_type="video/mp4", cache="private, no-store", headers=HEADERS)
    if (wanted := _range_of(request, size)) is None:
        wanted = range(size)
    elif wanted:
        response.status = HTTPStatus.PARTIAL_CONTENT
        response.headers += b"Content-Range: bytes %d-%d/%d\r\n" % (wanted[0], wanted[-1], size)
    else:
        response = refusal(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, "that is past the end")
        response.headers += b"Content-Range: bytes */%d\r\n" % size
        return response
    response.length, response.rest = (
        len(wanted),
        Download(place, wanted.start, wanted.stop).on(disk),
    )
    return response


def _range_of(request: Request, size: int) -> range | None:
    """None asks for the whole file, as do several ranges, a bad one and a conditional one."""
    found = RANGE.fullmatch(request.headers.get(b"range", b"").strip())
    if not found or not any(found.groups()) or b"if-range" in request.headers:
        return None
    first, last = found.groups()
    if not first:
        return range(max(0, size - int(last)), size)
    if not last:
        return range(int(first), size)
    return range(int(first), min(size, int(last) + 1)) if int(first) <= int(last) else None
