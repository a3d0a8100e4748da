"""AMF0, and the AMF3 values that it can embed. Objects are dicts, whatever class they name."""

import struct
from typing import Any

from fanout.errors import PeerError

MAX_DEPTH = 32
MAX_UNFOLDING = 32
"""How many times its own length a message may repeat, through references to text."""
NUMBER, BOOLEAN, STRING, OBJECT, _, NULL, UNDEFINED, REFERENCE, ECMA_ARRAY, OBJECT_END = range(10)
STRICT_ARRAY, DATE, LONG_STRING, UNSUPPORTED, _, XML, TYPED_OBJECT, AMF3 = range(10, 18)
DOUBLE = struct.Struct(">d")
NUMBER_VECTORS = {13: struct.Struct(">i"), 14: struct.Struct(">I"), 15: DOUBLE}


def encode(*values: Any) -> bytes:
    return b"".join(map(_encode, values))


def decode(data: bytes) -> list[Any]:
    """Every value in `data`. Raises PeerError."""
    reader, values = _Reader(data), []
    while reader.at < len(data):
        values.append(reader.amf0(0))
    return values


def _encode(value: Any) -> bytes:
    match value:
        case str():
            text = value.encode()
            if len(text) > 0xFFFF:
                return b"%c%b%b" % (LONG_STRING, len(text).to_bytes(4), text)
            return b"%c%b%b" % (STRING, len(text).to_bytes(2), text)
        case None:
            return bytes([NULL])
        case bool():
            return bytes([BOOLEAN, value])
        case int() | float():
            return b"%c%b" % (NUMBER, DOUBLE.pack(value))
        case dict():
            members = b"".join(_encode(key)[1:] + _encode(item) for key, item in value.items())
            return b"%c%b\0\0%c" % (OBJECT, members, OBJECT_END)
        case list():
            return b"%c%b%b" % (STRICT_ARRAY, len(value).to_bytes(4), encode(*value))
    raise TypeError(f"AMF0 has no {type(value).__name__}")


class _Reader:
    """References to objects read as None, so a small message cannot unfold into a huge value."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0
        self.strings: list[str] = []
        self.traits: list[tuple[list[str], bool]] = []
        self.repeats_left = MAX_UNFOLDING * len(data)

    def take(self, count: int) -> bytes:
        start = self.at
        self.at = start + count
        if self.at > len(self.data):
            raise PeerError("an AMF value is cut short")
        return self.data[start : self.at]

    def text(self, length_size: int) -> str:
        return self.take(int.from_bytes(self.take(length_size))).decode(errors="replace")

    def marker(self, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise PeerError(f"AMF values are nested more than {MAX_DEPTH} deep")
        return self.take(1)[0]

    def repeat(self, text: str) -> str:
        self.repeats_left -= len(text)
        if self.repeats_left < 0:
            raise PeerError(f"AMF3 references unfold to over {MAX_UNFOLDING} times their message")
        return text

    def amf0(self, depth: int) -> Any:
        marker = self.marker(depth)
        if marker == STRING:
            return self.text(2)
        if marker == NUMBER:
            return DOUBLE.unpack(self.take(8))[0]
        if marker in (NULL, UNDEFINED, UNSUPPORTED):
            return None
        if marker == BOOLEAN:
            return self.take(1) != b"\0"
        if marker in (OBJECT, ECMA_ARRAY, TYPED_OBJECT):
            if marker == ECMA_ARRAY:
                self.take(4)  # encoders get the count wrong
            elif marker == TYPED_OBJECT:
                self.text(2)
            return self.members(depth + 1)
        if marker == STRICT_ARRAY:
            return [self.amf0(depth + 1) for _ in range(int.from_bytes(self.take(4)))]
        if marker in (LONG_STRING, XML):
            return self.text(4)
        if marker == DATE:
            return DOUBLE.unpack_from(self.take(10))[0]
        if marker == REFERENCE:
            self.take(2)
            return None
        if marker == AMF3:
            return self.amf3(depth)
        raise PeerError(f"unknown AMF0 marker {marker}")

    def members(self, depth: int) -> dict[str, Any]:
        members = {}
        while self.at < len(self.data):  # some encoders leave out the last end marker
            key = self.text(2)
            if not key and self.data[self.at : self.at + 1] == bytes([OBJECT_END]):
                self.at += 1
                break
            members[key] = self.amf0(depth)
        return members

    def u29(self) -> int:
        value = 0
        for _ in range(3):
            byte = self.take(1)[0]
            value = value << 7 | byte & 0x7F
            if byte < 0x80:
                return value
        return value << 8 | self.take(1)[0]

    def string3(self) -> str:
        length, is_inline = divmod(self.u29(), 2)
        if not is_inline:
            if length >= len(self.strings):
                raise PeerError("an AMF3 string refers to nothing")
            return self.repeat(self.strings[length])
        text = self.take(length).decode(errors="replace")
        if text:
            self.strings.append(text)
        return text

    def amf3(self, depth: int) -> Any:
        marker = self.marker(depth)
        match marker:
            case 0 | 1:
                return None
            case 2 | 3:
                return marker == 3
            case 4:
                return float((self.u29() ^ 1 << 28) - (1 << 28))
            case 5:
                return DOUBLE.unpack(self.take(8))[0]
            case 6:
                return self.string3()
        if marker > 17:
            raise PeerError(f"unknown AMF3 marker {marker}")
        count, is_inline = divmod(self.u29(), 2)
        if not is_inline:
            return None
        match marker:
            case 8:
                return DOUBLE.unpack(self.take(8))[0]
            case 9:
                named = self.members3(depth + 1)
                dense = [self.amf3(depth + 1) for _ in range(count)]
                return named | {str(at): item for at, item in enumerate(dense)} if named else dense
            case 10:
                return self.object3(count, depth + 1)
            case 13 | 14 | 15:
                self.take(1)  # whether the vector may grow
                form = NUMBER_VECTORS[marker]
                return [float(item) for (item,) in form.iter_unpack(self.take(count * form.size))]
            case 16:
                self.take(1)
                self.string3()  # the class of its items
                return [self.amf3(depth + 1) for _ in range(count)]
            case 17:
                self.take(1)  # whether the dictionary's keys are weak
                pairs = [(self.amf3(depth + 1), self.amf3(depth + 1)) for _ in range(count)]
                return {key: item for key, item in pairs if isinstance(key, str)}
        return self.take(count).decode(errors="replace")  # XML and byte arrays

    def members3(self, depth: int) -> dict[str, Any]:
        return {key: self.amf3(depth) for key in iter(self.string3, "")}

    def object3(self, flags: int, depth: int) -> dict[str, Any]:
        if flags & 3 == 3:
            raise PeerError("externalizable AMF3 objects are not supported")
        if flags & 1:
            self.string3()
            self.traits.append(([self.string3() for _ in range(flags >> 3)], bool(flags & 4)))
        elif flags >> 1 >= len(self.traits):
            raise PeerError("an AMF3 object refers to nothing")
        sealed, is_dynamic = self.traits[-1 if flags & 1 else flags >> 1]
        members = {self.repeat(key): self.amf3(depth) for key in sealed}
        return members | self.members3(depth) if is_dynamic else members
