"""Keeps what clients send from acting on a terminal, forging a log line or leaking a key."""

import difflib
import re
from collections.abc import Iterable

QUERY = re.compile(r"\?[\w.%-]+=[^\s'\"]+")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def without_queries(text: str) -> str:
    """Keys and tokens travel in URL queries."""
    return QUERY.sub("?…", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def hint(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(word, known, n=1, cutoff=cutoff)
    return f" (did you mean {close[0]}?)" if close else ""
