"""Saves the attributes that a class marks as `Kept`, for an upgrade to restore in new code.

Restoring checks each against the new code's annotation, so what no longer fits fails the upgrade
before anything has moved. A change that the types cannot show needs a new `upgrade.VERSION`.
"""

import functools
import inspect
from annotationlib import Format
from collections import deque
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Struct

T = TypeVar("T")
Kept = Annotated[T, "kept"]
BINARY_TYPES = (bytes, bytearray, memoryview)


def save(owner: Any) -> Any:
    """The attributes as builtin types, which share the owner's buffers and do not copy them."""
    schema = get_schema(owner.__class__)
    return _to_builtins(schema(*[getattr(owner, name) for name in schema.__struct_fields__]))


def restore(owner: Any, saved: Any) -> Any:
    """Raises msgspec.MsgspecError."""
    values = convert_saved(saved, get_schema(owner.__class__))
    for name in values.__struct_fields__:
        setattr(owner, name, getattr(values, name))
    return owner


def convert_saved(saved: Any, expected_type: Any) -> Any:
    """Builds `expected_type` from builtin types. Raises msgspec.MsgspecError."""
    return msgspec.convert(saved, expected_type, builtin_types=BINARY_TYPES, dec_hook=_restore_part)


def get_kept_fields(kind: type) -> dict[str, Any]:
    return {
        name: get_args(annotation)[0]
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base, format=Format.FORWARDREF).items()
        if "kept" in getattr(annotation, "__metadata__", ())
    }


@functools.cache
def get_schema(kind: type) -> type[Struct]:
    if not (fields := get_kept_fields(kind)):
        raise TypeError(f"a {kind.__name__} keeps nothing")
    return msgspec.defstruct(kind.__name__, list(fields.items()))


def _to_builtins(value: Any) -> Any:
    return msgspec.to_builtins(value, builtin_types=BINARY_TYPES, enc_hook=_save_part)


def _save_part(part: Any) -> tuple[str, Any]:
    return type(part).__name__, list(part) if isinstance(part, deque) else save(part)


def _restore_part(wanted: Any, value: tuple[str, Any]) -> Any:
    name, saved = value
    if issubclass(wanted, deque):
        (item,) = get_args(wanted.__orig_bases__[0])
        return wanted(convert_saved(saved, list[item]))  # type: ignore[valid-type]
    kinds = [wanted]
    for kind in kinds:
        if kind.__name__ == name:
            return restore(kind.__new__(kind), saved)
        kinds += kind.__subclasses__()
    raise ValueError(f"there is no {name} any more")
