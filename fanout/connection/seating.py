"""Whether a viewer may play, and on which worker, whatever its protocol."""

import contextlib

import gevent

from actors import ASK_ERRORS, ActorDeadError, named
from actors.ref import THIS_NODE, Ref
from fanout.context.context import Context
from fanout.delivery.messages import WRITER
from fanout.errors import PeerError
from fanout.feed.messages import LOCATOR, CountViewers, Find, IsOnAir
from fanout.handlers.admission import admit
from fanout.relay.via import edges_in, own_id

PLACEMENT_TIMEOUT = 0.5
WAKE_POLL = 0.05


def admit_viewer(
    context: Context, name: str, query: dict[str, str], host: str, protocol: str
) -> str:
    """The name of the stream that it gets. Raises PeerError."""
    context.gate.node_for_viewer()  # first, so that a full server spends little on it
    if own_id(context) in edges_in(query):
        raise PeerError("this is a loop of edges: each has the next as its origin")
    name = admit(context.hooks, "on_play", name, query, host, protocol)
    context.blocks.check("play", host)
    return name


def is_on_air(name: str) -> bool:
    """It starts nothing for a name that is not in use. May raise any of ASK_ERRORS."""
    stream = LOCATOR.ask(Find(name, start=False)).stream
    with contextlib.suppress(ActorDeadError):  # it has ended, or its worker has
        return stream is not None and bool(stream.ask(IsOnAir()))
    return False


def can_be_pulled(context: Context, name: str) -> bool:
    return bool(context.settings.origin) or name in context.settings.streams


def bring_on_air(context: Context, name: str) -> bool:
    """Like `is_on_air`, but it waits for a stream that is pulled only while watched."""
    if not can_be_pulled(context, name):
        return is_on_air(name)
    while (stream := LOCATOR.ask(Find(name)).stream) is not None:
        with contextlib.suppress(ActorDeadError):
            if (answer := stream.ask(IsOnAir(wake=True))) is not None:
                return bool(answer)
        gevent.sleep(WAKE_POLL)
    return False


def node_for(context: Context, name: str) -> int:
    """A small audience joins its stream's worker, to spare the hop. Raises BusyError."""
    settings, node = context.settings, context.gate.node_for_viewer()
    if node != THIS_NODE or settings.workers == 1 or not settings.small_audience:
        return node
    with contextlib.suppress(*ASK_ERRORS):
        if not WRITER.ask(CountViewers(name)):
            return home_for_few(context, Find(name), "writer")
    return node


def home_for_few(context: Context, find: Find, keeper: str) -> int:
    """The stream's worker while the `keeper` there has few viewers of it, or else this one."""
    with contextlib.suppress(*ASK_ERRORS):
        stream: Ref | None = LOCATOR.ask(find, timeout=PLACEMENT_TIMEOUT).stream
        if stream is not None and not stream.is_local and context.gate.has_room(stream.node):
            count = CountViewers(find.name)
            viewers = named(keeper, stream.node).ask(count, timeout=PLACEMENT_TIMEOUT)
            return stream.node if viewers < context.settings.small_audience else THIS_NODE
    return THIS_NODE


def decide_fallback_access(
    context: Context,
    name: str,
    query: dict[str, str],
    host: str,
    protocol: str,
    decided: dict[str, bool],
) -> dict[str, bool]:
    """Whether a viewer of `name` may see each stream of its fallback chain.

    `on_play` is called for those that `decided` lacks. Renaming the request counts as refusing it.
    """
    access, streams = dict(decided), context.settings.streams
    while name in streams and (name := streams[name].fallback):
        if name not in access:
            try:
                access[name] = admit(context.hooks, "on_play", name, query, host, protocol) == name
            except PeerError:
                access[name] = False
    return access
