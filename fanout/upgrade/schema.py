"""Describes the types of the handed-over state as lines of text, and compares two descriptions."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec import inspect

from fanout import kept

OPTIONAL = " = ..."


def describe_types(types: Iterable[Any]) -> set[str]:
    """One line for each field of each class that is reachable from `types`."""
    fields: dict[type, list[str]] = {}
    _describe_type(inspect.multi_type_info(list(types)), fields)
    return {line for lines in fields.values() for line in lines}


def find_incompatible_fields(old: Collection[str], new: Collection[str]) -> list[str]:
    """The fields that were removed or changed, and those that were added without a default."""
    classes = {line.split()[0] for line in old}
    required = {line for line in new if line.split()[0] in classes and OPTIONAL not in line}
    return sorted((set(old) - set(new)) | (required - set(old)))


def _describe_type(info: Any, fields: dict[type, list[str]]) -> str:
    """Returns its name. `fields` gets the lines of each class that it leads to."""
    if isinstance(info, tuple):
        return ", ".join(_describe_type(part, fields) for part in info)
    if not isinstance(info, inspect.Type):
        return repr(info)
    if not hasattr(info, "cls"):
        parts = [getattr(info, name) for name in info.__struct_fields__]
        inner = _describe_type(tuple(part for part in parts if part is not None), fields)
        return type(info).__name__.removesuffix("Type") + (f"[{inner}]" if inner else "")
    name: str = info.cls.__name__
    if info.cls not in fields:
        fields[info.cls], shape = [], info
        if kept.get_kept_fields(info.cls):
            shape = inspect.type_info(kept.get_schema(info.cls))
            for subclass in info.cls.__subclasses__():
                _describe_type(inspect.type_info(subclass), fields)
        is_ordered = getattr(shape, "array_like", False) or issubclass(info.cls, tuple)
        for index, field in enumerate(getattr(shape, "fields", ())):
            label = f"{name} {index if is_ordered else field.encode_name}"
            line = f"{label}: {_describe_type(field.type, fields)}"
            fields[info.cls].append(line if field.required else line + OPTIONAL)
    return name
