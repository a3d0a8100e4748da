"""The client's side of one RTMP connection, to play or to publish: bytes in, frames out."""

import functools
from dataclasses import dataclass
from typing import Any

from fanout.errors import PeerError
from fanout.media.frame import DATA, Frame
from fanout.media.tags import FOURCC
from fanout.rtmp import amf, handshake, messages
from fanout.rtmp.chunk_reader import MAX_MEDIA_SIZE, Message
from fanout.rtmp.chunk_writer import CHUNK_SIZE, CHUNK_STREAMS, pack_message
from fanout.rtmp.payloads import SET_DATA_FRAME
from fanout.rtmp.session import Session

HELLO = b"%c%b%b" % (handshake.VERSION, bytes(8), handshake.FILLER)
ANSWER_SIZE = handshake.HELLO_SIZE + handshake.PACKET_SIZE
CONNECT, CREATE_STREAM, PREPARE = 1, 2, 3
STARTED = ("NetStream.Play.Start", "NetStream.Publish.Start")
ENDED = ("NetStream.Play.Stop", "NetStream.Play.Complete")
PROTECTED = "NetStream.Play.Protected"
"""Ours: tells an edge that the origin has an `on_play`."""
BUSY = "NetStream.Failed"
"""No refusal: the viewers of an edge that gets this can wait for its next try."""
NOT_FOUND = "NetStream.Play.StreamNotFound"
REFUSED = ("NetStream.Play.Failed", NOT_FOUND, "NetConnection.Connect.Rejected")
LIVE_ONLY = -1000

# A server gives all its clients the same answers, which were a quarter of what a join cost.
_decode = functools.lru_cache(8)(amf.decode)


class StatusError(Exception):
    """The server refused or ended the stream. The text is the server's own."""

    @property
    def is_refusal(self) -> bool:
        return str(self).startswith(REFUSED)


@dataclass(slots=True)
class Client(Session):
    """It shares chunks, acknowledgements and pings with the server's side.

    `read` returns no events: it sets `started`, and raises StatusError as well as PeerError.
    """

    url: str = ""
    """The URL up to and including the app."""
    name: str = ""
    publishes: bool = False
    started: bool = False
    protected: bool = False
    chunk_size: int = CHUNK_SIZE
    """Of all that it sends."""
    sent_times: dict[int, int] | None = None

    def __post_init__(self) -> None:
        self.chunks.media_limit = MAX_MEDIA_SIZE
        if not self.received:  # else it is a saved one
            self.outgoing = HELLO

    def send(self, frame: Frame) -> None:
        """Publish a frame, once `started`."""
        if self.sent_times is None:
            self.sent_times = {}
        if frame.kind == DATA:
            frame = Frame(DATA, frame.time, SET_DATA_FRAME + frame.data)
        last = self.sent_times.get(frame.kind)
        self.sent_times[frame.kind] = frame.time
        is_anchor = last is None or frame.time < last
        time, id = (frame.time, self.stream_id) if is_anchor else (frame.time - (last or 0), None)
        chunk_stream = CHUNK_STREAMS[frame.kind]
        self.outgoing += pack_message(
            chunk_stream, frame.kind, time, id, frame.data, self.chunk_size
        )

    def _command(self, stream_id: int, *values: Any) -> bytes:
        chunk_stream, body = messages.COMMAND_CHUNKS, amf.encode(*values)
        return pack_message(chunk_stream, messages.COMMAND, 0, stream_id, body, self.chunk_size)

    def _shake_hands(self) -> bool:
        chunks = self.chunks
        if chunks.data and chunks.data[0] != handshake.VERSION:
            raise PeerError("the answer is not RTMP")
        if len(chunks.data) < ANSWER_SIZE:
            return False
        chunks.at, self.handshake_left = ANSWER_SIZE, 0
        details = {"app": self.app, "flashVer": "FMLE/3.0 (compatible; Fanout)", "tcUrl": self.url}
        codecs = {} if self.publishes else {"fourCcList": [code.decode() for code in FOURCC]}
        self.outgoing += (
            chunks.data[1 : handshake.HELLO_SIZE]
            + messages.control(messages.SET_CHUNK_SIZE, self.chunk_size)
            + self._command(0, "connect", CONNECT, details | codecs)
        )
        return True

    def _on_command(self, message: Message) -> None:
        values = _decode(message.data[message.type == messages.AMF3_COMMAND :])
        name, transaction, _, answer = (*values, None, None, None, None)[:4]
        if name == "_result" and transaction == CONNECT:
            for call in ("releaseStream", "FCPublish") if self.publishes else ():
                self.outgoing += self._command(0, call, PREPARE, None, self.name)
            self.outgoing += self._command(0, "createStream", CREATE_STREAM, None)
        elif name == "_result" and transaction == CREATE_STREAM:
            self._begin(answer)
        elif name in ("_error", "onStatus") and transaction != PREPARE:  # which many do not know
            status = answer if isinstance(answer, dict) else {}
            code = status.get("code", "an error with no code")
            if name == "_error" or status.get("level") == "error" or code in ENDED:
                raise StatusError(f"{code} {status.get('description') or ''}".strip())
            self.started |= code in STARTED
            self.protected |= code == PROTECTED

    def _begin(self, stream_id: Any) -> None:
        if not isinstance(stream_id, float) or not 0 <= stream_id < 1 << 32:
            raise PeerError("createStream was answered with no stream id")
        self.stream_id = int(stream_id)
        verb, mode = ("publish", "live") if self.publishes else ("play", LIVE_ONLY)
        self.outgoing += self._command(self.stream_id, verb, 0, None, self.name, mode)
