"""Puts a client's request to `on_publish` or `on_play`."""

import contextlib
from functools import partial
from typing import Any

from actors import ASK_ERRORS, named, registry
from actors.ref import THIS_NODE
from fanout.errors import PeerError
from fanout.feed.messages import CountViewers
from fanout.feed.name import parse_name
from fanout.handlers.api import Reject, Request
from fanout.handlers.hooks import FAILED, Hooks

REASON_LIMIT = 200


def admit(
    hooks: Hooks, hook: str, name: str, query: dict[str, str], host: str, protocol: str
) -> str:
    """The name of the stream that the client gets. Raises PeerError if it gets none."""
    if hook not in hooks.functions:
        return name
    request = Request(name, dict(query), host, protocol, _count_viewers)
    try:
        result = hooks.call(hook, request, check=partial(_name_given, request))
    except Reject as rejection:
        reason = str(rejection)[:REASON_LIMIT].encode(errors="replace").decode()
        raise PeerError(reason or "the server's rules refuse this") from None
    if result is FAILED:
        raise PeerError("the server could not check this request")
    return str(result)


def valid_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a stream's name must be a str, not {type(name).__name__}")
    return parse_name(name.encode().decode())[0]


def _name_given(request: Request, result: Any) -> str:
    """Any other result is an error, since `return False` must never let a client in."""
    if result is None or result is True or result is request:
        return valid_name(request.name)
    raise TypeError("return nothing to admit, raise Reject to refuse, set request.name to rename")


def _count_viewers(name: str) -> int:
    nodes = (THIS_NODE, *registry.links)
    keepers = [named(keeper, node) for node in nodes for keeper in ("writer", "usher")]
    counts = [keeper.ask(CountViewers(name), block=False) for keeper in keepers]
    total = 0
    for count in counts:
        with contextlib.suppress(*ASK_ERRORS):  # the master has neither
            total += count.get(timeout=1)
    return total
