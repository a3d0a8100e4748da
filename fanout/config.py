"""Reads the settings. Flags win over FANOUT_* variables, and those over the file."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from fanout.address import Address
from fanout.errors import PeerError, UserError
from fanout.feed.name import parse_name
from fanout.proxy.trust import checked_network, find_overlap
from fanout.relay.rules import read_streams
from fanout.relay.url import check_rtmp
from fanout.settings import Settings
from fanout.text import hint

PREFIX = "FANOUT_"
CONFIG_VARIABLE = "FANOUT_CONFIG"
KUBERNETES_VARIABLE = re.compile(r"FANOUT_(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)")
"""What Kubernetes sets in every pod, for a service whose name starts with fanout."""
LOOKALIKE = re.compile("[\u00a0\u200b\u2018\u2019\u201c\u201d]")
"""Spaces and quotes that come with text pasted from a page."""
ORIGIN = re.compile(r"\*|https?://[a-z0-9.\[\]:_-]+")
DEFAULT_PORT = re.compile(r"^(http://.+):80$|^(https://.+):443$")
HOST_NAME = re.compile(r"[a-z0-9_.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*")
BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]*")
KEY = re.compile(r"[A-Za-z0-9._~-]+")
FIELDS = {field.name: field for field in msgspec.structs.fields(Settings)}
OPTIONS = {name: field for name, field in FIELDS.items() if name not in ("keys", "streams")}
"""The settings that are also flags and variables."""


def load_settings(flags: dict[str, Any]) -> Settings:
    """`flags` may name a `config` file. Raises UserError."""
    values: dict[str, Any] = {}
    if file := config_file(flags):
        values.update(_from_file(file))
    values.update(_from_environment())
    for name in flags.keys() - {"config"}:
        values[name] = _convert(name, flags[name], flag_of(name), Path())
    settings = Settings(**values)
    if overlap := find_overlap(settings.proxies, settings.caches):
        raise UserError(
            f"{overlap[0]} in proxies overlaps {overlap[1]} in caches: "
            "a load balancer must send a PROXY header, and a cache must not"
        )
    return settings


def config_file(flags: dict[str, Any]) -> Path | None:
    file = flags.get("config") or os.environ.get(CONFIG_VARIABLE)
    return _expanded(file) if file else None


def resolve_config_file(flags: dict[str, Any]) -> str:
    """Its real path, or "" if there is none."""
    return os.path.realpath(file) if (file := config_file(flags)) else ""


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def metavar_of(name: str) -> str:
    return str(OPTIONS[name].type.__metadata__[0].extra["metavar"])


def _from_file(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8: save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        odd = LOOKALIKE.search(text)
        advice = f"; it has a {unicodedata.name(odd[0]).lower()}: retype that" if odd else ""
        raise UserError(f"{path} is not valid TOML: {error}{advice}") from None
    spellings: dict[str, str] = {}
    for spelling, value in table.items():
        name = spelling.replace("-", "_")
        if name not in FIELDS:
            raise UserError(f"{path}: unknown setting {spelling}{hint(name.lower(), FIELDS)}")
        if spellings.setdefault(name, spelling) != spelling:
            raise UserError(f"{path}: {spelling} and {spellings[name]} are the same setting")
        yield name, _convert(name, value, f"{path}: {spelling}", path.absolute().parent)


def _from_environment() -> Iterator[tuple[str, Any]]:
    names = {PREFIX + name.upper(): name for name in OPTIONS}
    in_kubernetes = "KUBERNETES_SERVICE_HOST" in os.environ
    for variable, value in os.environ.items():
        if not variable.startswith(PREFIX) or variable == CONFIG_VARIABLE or not value:
            continue
        if variable in names:
            yield names[variable], _convert(names[variable], value, variable, Path())
        elif not (in_kubernetes and KUBERNETES_VARIABLE.fullmatch(variable)):
            raise UserError(f"unknown variable {variable}{hint(variable, names, 0.8)}")


def _convert(name: str, value: Any, source: str, folder: Path) -> Any:
    if name == "keys":
        return _keys(value, source)
    if name == "streams":
        return read_streams(value, source, folder)
    try:
        if metavar_of(name) == "HOST:PORT" and value != OPTIONS[name].default:
            return str(Address.parse(str(value)))
        given = value.strip() if isinstance(value, str) else value
        if metavar_of(name).endswith(",..."):
            given = _items(name, given)
        converted = msgspec.convert(given, OPTIONS[name].type, strict=False)
        if name == "api_token" and not BEARER_TOKEN.fullmatch(converted):
            raise ValueError("Expected letters, digits and ._~+/=-")
    except ValueError as error:
        given = "that" if name in ("origin", "api_token") else repr(value)  # these hold secrets
        choices = _choices_of(name)
        cause = f"Expected {' or '.join(choices)}" if choices else str(error).replace("`", "")
        raise UserError(f"{source} cannot be {given}: {cause}") from None
    if metavar_of(name) != "PATH" or not converted:
        return converted
    try:
        return str((folder / _expanded(converted)).absolute())
    except FileNotFoundError:
        raise UserError(f"{source} is relative to a folder that has been deleted") from None


def _choices_of(name: str) -> tuple[str, ...]:
    kind = OPTIONS[name].type.__origin__
    return get_args(kind) if get_origin(kind) is Literal else ()


def _items(name: str, value: Any) -> Any:
    """A list, which may also be written as text with commas."""
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return value
    items = [item.strip() for item in items if item.strip()]
    if name == "allow_origins":  # as a browser's address bar gives it, to what its requests say
        items = [DEFAULT_PORT.sub(r"\1\2", item.lower().removesuffix("/")) for item in items]
        if not all(map(ORIGIN.fullmatch, items)):
            raise ValueError("Expected sites such as https://example.com, with no path, or *")
    if name == "allow_hosts":
        items = [item.lower().strip("[]").removesuffix(".") for item in items]
        if not all(map(HOST_NAME.fullmatch, items)):
            raise ValueError("Expected host names such as live.example.com, with no scheme or port")
    for item in items if name == "origin" else ():
        check_rtmp(item, needs_path=False)
    return list(map(checked_network, items)) if name in ("proxies", "caches") else items


def _keys(table: Any, source: str) -> dict[str, str]:
    """Errors here quote no value, since each is a secret."""
    if not isinstance(table, dict):
        raise UserError(f'{source} must be a table: [keys], then lines like "live/show" = "KEY"')
    keys = {}
    for spelling, key in table.items():
        if spelling.replace("-", "_") in OPTIONS:
            raise UserError(
                f"{source} holds the setting {spelling}: move it above [keys], "
                f'or write "/{spelling}" for a stream of that name'
            )
        try:
            name, _ = parse_name(spelling)
        except PeerError as error:
            raise UserError(f"{source}: {error}") from None
        if not isinstance(key, str) or not KEY.fullmatch(key):
            raise UserError(f"{source}: the key of {name} must be text of letters, digits and ._~-")
        if name in keys:
            raise UserError(f"{source}: {name} has two keys")
        keys[name] = key
    return keys


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Path's own raises for an unknown user
