"""The server's side of one RTMP connection: bytes in, events and replies out."""

import functools
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from fanout.errors import PeerError
from fanout.media.frame import AUDIO, VIDEO, Frame
from fanout.rtmp import amf, handshake, messages
from fanout.rtmp.chunk_reader import MAX_COMMAND_SIZE, MAX_MEDIA_SIZE, ChunkReader, Message
from fanout.rtmp.chunk_writer import CHUNK_SIZE
from fanout.rtmp.payloads import WRAPPERS, unwrap

WINDOW = 5_000_000
SMALLEST_WINDOW = 1024
MAX_REPLIES = 128 << 10
"""The most that one read may be answered with."""
CAN_FORWARD = 4
MULTITRACK_AND_MOD_EX = 2 | 4

GREETING = (
    messages.control(messages.WINDOW_SIZE, WINDOW)
    + messages.control(messages.PEER_BANDWIDTH, WINDOW, b"\2")
    + messages.control(messages.SET_CHUNK_SIZE, CHUNK_SIZE)
)


@functools.cache
def _connected(lists_codecs: bool, uses_amf3: bool) -> bytes:
    server: dict[str, Any] = {
        "fmsVer": "FMS/3,0,1,123",
        "capabilities": 31,
        "videoFourCcInfoMap": {"*": CAN_FORWARD},
        "audioFourCcInfoMap": {"*": CAN_FORWARD},
        "capsEx": MULTITRACK_AND_MOD_EX,
    }
    if lists_codecs:  # only such a client is sure to read an array
        server["fourCcList"] = ["*"]
    success = messages.info("NetConnection.Connect.Success", "Connection succeeded.")
    return amf.encode(server, success | {"objectEncoding": 3 if uses_amf3 else 0})


class Publish(Struct, tag=True):
    app: str
    name: str


class Play(Struct, tag=True):
    app: str
    name: str


class Pause(Struct):
    paused: bool


class Receive(Struct):
    """The viewer turns a track on or off."""

    kind: int
    wanted: bool


class Close(Struct):
    """The client is done publishing or playing, but may stay connected."""


Event = Publish | Play | Pause | Receive | Close


@dataclass(slots=True)
class Session:
    """Plain data, so that it can move to another process between any two bytes."""

    chunks: ChunkReader = field(default_factory=ChunkReader)
    outgoing: bytes = b""
    """Replies, for the owner to take and send."""
    handshake_left: int = 2
    app: str | None = field(default=None, repr=False)  # people paste keys here
    streams_created: int = 0
    stream_id: int = 0
    """The message stream that publishes or plays."""
    commands: int = 0
    """How many have come since the owner last reset this."""
    received: int = 0
    acknowledged: int = 0
    window: int = WINDOW // 2
    announced_window: int = WINDOW
    """How often the peer has been asked to acknowledge."""

    def feed(self, data: bytes) -> None:
        self.chunks.feed(data)
        self.count(len(data))

    def count(self, size: int) -> None:
        self.received += size
        if self.received - self.acknowledged >= self.window and self.app is not None:
            self.acknowledged = self.received
            self.outgoing += messages.control(messages.ACKNOWLEDGEMENT, self.received)

    def read(self, frames: list[Frame]) -> Event | None:
        """Append media to `frames` up to the next event, and return that.

        None means that more bytes are needed. Raises PeerError.
        """
        if self.handshake_left and not self._shake_hands():
            return None
        replied = 0
        while (message := self.chunks.read(frames)) is not None:
            unsent = len(self.outgoing)
            if message.type in WRAPPERS:
                frames += unwrap(message.type, message.time, message.data)
            elif message.type in (messages.COMMAND, messages.AMF3_COMMAND):
                if (event := self._on_command(message)) is not None:
                    return event
            else:
                self._on_control(message)
            replied += len(self.outgoing) - unsent
            if replied > MAX_REPLIES:
                raise PeerError(f"it asks for over {MAX_REPLIES} bytes of replies at once")
        return None

    def tell(self, code: str, description: str, level: str = "status") -> None:
        self.outgoing += messages.status(self.stream_id, code, description, level)

    def accept_publish(self) -> None:
        self.chunks.media_limit = MAX_MEDIA_SIZE
        self.outgoing += messages.user_control(messages.STREAM_BEGIN, self.stream_id)
        self.tell("NetStream.Publish.Start", "Publishing.")

    def end_publish(self) -> None:
        self.chunks.media_limit = MAX_COMMAND_SIZE
        self.tell("NetStream.Unpublish.Success", "Publishing has stopped.")

    def accept_play(self) -> None:
        self.outgoing += messages.user_control(messages.STREAM_BEGIN, self.stream_id)
        self.tell("NetStream.Play.Reset", "Playing from the newest key frame.")
        self.tell("NetStream.Play.Start", "Playing.")

    def end_play(self, description: str) -> None:
        self.tell("NetStream.Play.UnpublishNotify", description)
        self.outgoing += messages.user_control(messages.STREAM_EOF, self.stream_id)
        self.tell("NetStream.Play.Stop", description)

    def _shake_hands(self) -> bool:
        chunks = self.chunks
        if self.handshake_left == 2 and chunks.data:
            handshake.check_version(chunks.data[0])
            if len(chunks.data) >= handshake.HELLO_SIZE:
                self.outgoing += handshake.answer(chunks.data[1 : handshake.HELLO_SIZE])
                chunks.at, self.handshake_left = handshake.HELLO_SIZE, 1
        if self.handshake_left == 1 and len(chunks.data) - chunks.at >= handshake.PACKET_SIZE:
            chunks.at += handshake.PACKET_SIZE  # clients disagree about C2, and it proves nothing
            self.handshake_left = 0
        return not self.handshake_left

    def _on_control(self, message: Message) -> None:
        if len(message.data) < 4:
            return
        value = int.from_bytes(message.data[:4])
        match message.type:
            case messages.SET_CHUNK_SIZE:
                if not value & 0x7FFFFFFF:
                    raise PeerError("the chunk size is zero")
                self.chunks.chunk_size = value & 0x7FFFFFFF
            case messages.ABORT:
                self.chunks.abort(value)
            case messages.WINDOW_SIZE:
                self.window = max(SMALLEST_WINDOW, min(value, WINDOW // 2))
            case messages.PEER_BANDWIDTH if value != self.announced_window:
                self.announced_window = value
                self.outgoing += messages.control(messages.WINDOW_SIZE, value)
            case messages.USER_CONTROL if value >> 16 == messages.PING:
                stamp = int.from_bytes(message.data[2:6])
                self.outgoing += messages.user_control(messages.PONG, stamp)

    def _on_command(self, message: Message) -> Event | None:
        self.commands += 1
        body = message.data
        if message.type == messages.AMF3_COMMAND:
            body = body.removeprefix(b"\0")
        if not body:
            return None
        name, transaction, details, argument, *_ = *amf.decode(body), None, None, None, None
        if not isinstance(transaction, float):
            transaction = 0
        if name == "connect":
            self._connect(transaction, details)
            return None
        if self.app is None:
            raise PeerError("a command came before connect")
        match name:
            case "createStream":
                self.streams_created += 1
                self._answer(transaction, self.streams_created)
            case "publish" | "play" if argument is False:  # how Flash stops either
                return Close()
            case "publish" | "play":
                self.stream_id = message.stream_id
                request = Publish if name == "publish" else Play
                return request(self.app, argument if isinstance(argument, str) else "")
            case "pause" | "pauseRaw":
                return Pause(bool(argument))
            case "receiveAudio" | "receiveVideo":
                return Receive(AUDIO if name == "receiveAudio" else VIDEO, bool(argument))
            case "closeStream" if message.stream_id == self.stream_id:
                return Close()
            case "deleteStream" if argument == self.stream_id or isinstance(argument, str):
                return Close()
            case "FCUnpublish":
                return Close()
            case "FCPublish":
                started = messages.info("NetStream.Publish.Start", "Ready.")
                self.outgoing += messages.command(0, "onFCPublish", 0, None, started)
            case "seek":
                self.tell("NetStream.Seek.Failed", "A live stream has no other position.")
            case "_result" | "_error" | "onStatus" | "closeStream" | "deleteStream":
                pass
            case _ if transaction:
                # FFmpeg and others give up on `_error`, even for calls that they do not need.
                self._answer(transaction, 0 if name == "getStreamLength" else None)
        return None

    def _connect(self, transaction: float, details: Any) -> None:
        if self.app is not None:
            raise PeerError("connect came twice")
        details = details if isinstance(details, dict) else {}
        app = details.get("app")
        self.app = app if isinstance(app, str) else ""
        result = amf.encode("_result", transaction)
        result += _connected("fourCcList" in details, details.get("objectEncoding") == 3)
        self.outgoing += GREETING + messages.encoded_command(0, result)

    def _answer(self, transaction: float, value: Any) -> None:
        self.outgoing += messages.command(0, "_result", transaction, None, value)
