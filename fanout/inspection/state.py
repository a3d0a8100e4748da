"""An actor's state as short text, with no payloads and no secrets."""

import dataclasses
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from actors import Actor, Ref
from fanout.text import counted, without_queries

SECRET = re.compile(r"key|secret|token|passw|auth|query|credential", re.IGNORECASE)
FIELDS, ITEMS, TEXT, DEPTH = 60, 4, 160, 2
HIDDEN = "<hidden>"
UNSHOWN = {*vars(Actor()), "context", "_gate", "settings", "socket", "session"}
UNSHOWN |= {"code", "errors", "previous_era", "_era_began", "search_text", "request"}
"""The runtime's own attributes, those that all actors share or that show elsewhere, and a name
that has not been accepted, since people paste keys there."""


def describe(actor: Actor) -> dict[str, str]:
    own = ((name, value) for name, value in vars(actor).items() if name not in UNSHOWN)
    return dict(itertools.islice(_flatten(own, "", DEPTH), FIELDS))


def _flatten(
    fields: Iterable[tuple[str, Any]], prefix: str, depth: int
) -> Iterator[tuple[str, str]]:
    for name, value in fields:
        path = prefix + name.lstrip("_")
        if SECRET.search(name):
            yield path, HIDDEN
        elif depth and (inner := _fields_of(value)) is not None:
            yield from _flatten(inner, f"{path}.", depth - 1)
        else:
            yield path, _show(value, DEPTH)[:TEXT]


def _fields_of(value: Any) -> list[tuple[str, Any]] | None:
    """Only plain data is opened. Anything else could hold who knows what."""
    if isinstance(value, Struct):
        return [(name, getattr(value, name)) for name in value.__struct_fields__]
    if dataclasses.is_dataclass(value):
        return [(f.name, getattr(value, f.name)) for f in dataclasses.fields(value) if f.repr]
    return None


def _show(value: Any, depth: int) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"<{counted(len(value), 'byte')}>"
    if isinstance(value, str):
        return repr(without_queries(value[:TEXT]))
    if isinstance(value, float):
        return f"{value:.3f}"
    if value is None or isinstance(value, Ref) or (isinstance(value, int) and abs(value) < 1e30):
        return str(value)
    if not isinstance(value, dict | list | tuple | set | frozenset | deque):
        return f"<{type(value).__name__}>"
    if not depth:
        return f"<{counted(len(value), 'item')}>"
    parts = []
    for item in itertools.islice(value, ITEMS):
        parts.append(_show(item, depth - 1))
        if isinstance(value, dict):
            parts[-1] += (
                f": {HIDDEN if SECRET.search(parts[-1]) else _show(value[item], depth - 1)}"
            )
    if len(value) > ITEMS:
        parts.append(f"… {len(value):,} in all")
    return ("{%s}" if isinstance(value, dict) else "[%s]") % ", ".join(parts)
