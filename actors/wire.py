"""How messages cross between processes: msgpack records, with sockets beside them.

A message is plain data or a `msgspec.Struct`, whose fields may also be refs and sockets. The
receiver builds only Struct types that it has already defined, and imports nothing.
"""

from _socket import socket as RawSocket  # noqa: N812  # the one that gevent does not patch
from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, msgpack

from actors import registry
from actors.ref import Ref

__all__ = ["Codec", "Packed", "RawSocket"]

PLAIN, REF = "", "ref"


class Packed(Struct, array_like=True, gc=False):
    type: str
    body: Raw
    sockets: int


class Codec:
    def __init__(self) -> None:
        self.arrived_sockets: deque[RawSocket | None] = deque()
        """None stands for one that this process had no descriptor for."""
        self._leaving: list[RawSocket] = []
        self._arriving: deque[RawSocket] = deque()
        self._encoder = msgpack.Encoder(enc_hook=self._encode_handle)
        self._decoders: dict[str, msgpack.Decoder[Any]] = {
            PLAIN: msgpack.Decoder(),
            REF: msgpack.Decoder(Ref, dec_hook=self._decode_handle),
        }

    def pack(self, value: Any) -> tuple[Packed, list[RawSocket]]:
        """The value as bytes, and the sockets that it holds. Raises TypeError if it cannot go."""
        sockets = self._leaving = []
        body = Raw(self._encoder.encode(value))
        if isinstance(value, Struct):
            return Packed(_name_of(type(value)), body, len(sockets)), sockets
        return Packed(REF if isinstance(value, Ref) else PLAIN, body, len(sockets)), sockets

    def unpack(self, packed: Packed) -> Any:
        """Raises LookupError for an unknown type or lost socket, ValueError for a wrong field."""
        if packed.sockets:
            sockets = [self.arrived_sockets.popleft() for _ in range(packed.sockets)]
            if None in sockets:
                raise LookupError("out of file descriptors")
            self._arriving = deque(filter(None, sockets))
        if packed.type not in self._decoders:
            known = {_name_of(struct): struct for struct in _subclasses(Struct)}
            decoder: msgpack.Decoder[Any] = msgpack.Decoder(
                known[packed.type], dec_hook=self._decode_handle
            )
            self._decoders[packed.type] = decoder
        return self._decoders[packed.type].decode(packed.body)

    def _encode_handle(self, value: Any) -> Any:
        if isinstance(value, Ref):
            return value.node, value.id
        if isinstance(value, RawSocket):
            self._leaving.append(value)
            return True
        raise TypeError(f"a {type(value).__name__} cannot be sent to another process")

    def _decode_handle(self, wanted: type, value: Any) -> Any:
        return registry.resolve(*value) if wanted is Ref else self._arriving.popleft()


def _name_of(struct: type) -> str:
    return f"{struct.__module__}:{struct.__qualname__}"


def _subclasses(base: type[Any]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
