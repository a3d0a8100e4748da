"""Reads the config file's `[streams]`. Errors here quote no value, since URLs hold keys."""

import re
from pathlib import Path
from typing import Any

import msgspec

from fanout.errors import PeerError, UserError
from fanout.feed.name import parse_name
from fanout.relay.url import Url, check_rtmp
from fanout.settings import Settings, StreamRules
from fanout.text import hint

FORM = 'write [streams."live/show"], then lines like source = "rtsp://camera/main"'
BETWEEN_URLS = re.compile(r"[,;\s]+(?=rtmps?://)", re.IGNORECASE)
LIKE_A_URL = re.compile(r":/|\?\w+=|^[^/]*(@|:\d+/)|^\d+(\.\d+){3}/")
"""Names and paths are shown whole, so a mistyped URL must not pass for one."""


def read_streams(table: Any, source: str, folder: Path) -> dict[str, StreamRules]:
    """Raises UserError."""
    if not isinstance(table, dict) or not all(isinstance(rules, dict) for rules in table.values()):
        raise UserError(f"{source} must hold a table for each stream: {FORM}")
    streams: dict[str, StreamRules] = {}
    for spelling, lines in table.items():
        where = source
        try:
            name, _ = parse_name(spelling)
            where = f"{source}: {name}"
            if name in streams:
                raise ValueError("it has two tables")
            streams[name] = _rules(lines, folder)
        except (ValueError, PeerError) as error:
            raise UserError(f"{where}: {str(error).replace('`', '')}") from None
    for name in streams:
        chain = [name]
        while chain[-1] in streams and (fallback := streams[chain[-1]].fallback):
            if fallback in chain:
                raise UserError(f"{source}: fallbacks go round: {' > '.join([*chain, fallback])}")
            chain.append(fallback)
    return streams


def _rules(lines: dict[str, Any], folder: Path) -> StreamRules:
    lines = {word.replace("-", "_"): value for word, value in lines.items()}
    for word in lines.keys() - StreamRules.__struct_fields__:
        if word in Settings.__struct_fields__:
            raise ValueError(f"{word} is a setting of the server: move it above the tables")
        raise ValueError(f"unknown setting {word}{hint(word, StreamRules.__struct_fields__)}")
    if isinstance(lines.get("push"), str):
        lines["push"] = [lines["push"]]
    rules = msgspec.convert(lines, StreamRules, strict=False)
    rules.source = rules.source.strip()
    rules.push = [url for text in rules.push for url in BETWEEN_URLS.split(text.strip(", \t\n"))]
    if LIKE_A_URL.search(rules.fallback):
        raise ValueError("its fallback must be a stream's name: give the URL to that as a source")
    rules.fallback = rules.fallback and parse_name(rules.fallback)[0]
    for number, target in enumerate(rules.push, 1):
        try:
            check_rtmp(target, needs_path=True)
        except ValueError as error:
            raise ValueError(f"push target {number}: {error}") from None
    if rules.on_demand and not rules.source:
        raise ValueError("on_demand needs a source")
    if rules.source and Url(rules.source).is_file:
        if LIKE_A_URL.search(rules.source):
            raise ValueError("its source must be a file's path, or a URL such as rtsp://HOST/PATH")
        rules.source = str(folder / Path(rules.source).expanduser())
    elif Url(rules.source).is_rtmp:
        check_rtmp(rules.source, needs_path=True)
    return rules
