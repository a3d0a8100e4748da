"""A Stream's relays: it starts those that the settings call for, and again if they crash."""

from collections.abc import Callable
from functools import partial
from time import monotonic

from actors import Ref
from fanout.context.context import Context
from fanout.recording.selection import has_file_source, has_recordable_fallback
from fanout.relay.edge import EdgePuller
from fanout.relay.puller import Puller
from fanout.relay.pusher import Pusher
from fanout.relay.saved import SavedRelay
from fanout.relay.standin import StandIn
from fanout.relay.via import Downstreams
from fanout.settings import StreamRules

Relay = Puller | Pusher | StandIn
NO_RULES = StreamRules()
LET_GO_AFTER = 3.0
WAKE_TIME = {"origin": 4.0, "source": 12.0, "fallback": 12.0}
"""How long an HTTP request waits for a stream that it has set going."""
RESTART_AFTER = 1.0
AFTER_PUBLISH = ("after publish",)
"""Ends a fallback relay's key if `has_published`. An upgrade restores the flag from that key."""


class Relays:
    def __init__(self, context: Context, stream: Ref, name: str) -> None:
        self._context, self._stream, self._name = context, stream, name
        self._running: dict[tuple[str, ...], tuple[Relay, float]] = {}
        """By what they were made from, with the time at which they started."""
        self.downstream = Downstreams(memory=2 * LET_GO_AFTER)
        self._wanted_until = 0.0
        self._inherited: dict[tuple[str, ...], SavedRelay] = {}
        self.has_published = False
        """Whether the stream's own publisher has ever sent a frame."""

    @property
    def rules(self) -> StreamRules:
        return self._context.settings.streams.get(self._name, NO_RULES)

    @property
    def running(self) -> list[Relay]:
        return [relay for relay, _ in self._running.values()]

    def by_origin(self) -> list[tuple[tuple[str, ...], Relay]]:
        return [(made_from, relay) for made_from, (relay, _) in self._running.items()]

    def inherit(self, relays: list[SavedRelay]) -> None:
        """The next review resumes them."""
        self._inherited = {saved.made_from: saved for saved in relays}
        self.has_published |= any(
            key[0] == "push" or key[2:] == AFTER_PUBLISH for key in self._inherited
        )
        if relays:
            self.want()

    def has(self, ref: Ref | None) -> bool:
        return any(relay.ref == ref for relay in self.running)

    def is_file_source(self, publisher: Ref) -> bool:
        return self.has(publisher) and has_file_source(self._context.settings, self._name)

    def has_stand_in(self) -> bool:
        return any(isinstance(relay, StandIn) for relay in self.running)

    def is_needed(self) -> bool:
        return bool(self._running) or self.rules is not NO_RULES

    def want(self) -> None:
        self._wanted_until = monotonic() + LET_GO_AFTER

    def is_coming(self) -> bool:
        """Whether one of them may yet put the stream on air, at its first try."""
        return any(
            relay.is_on_first_round(WAKE_TIME[relay.kind])
            if isinstance(relay, Puller)
            else not relay.status.failures and monotonic() < began + WAKE_TIME.get(relay.kind, 0)
            for relay, began in self._running.values()
        )

    def review(
        self, publisher: Ref | None, is_away: bool, viewers: int, writes: int, is_recorded: bool
    ) -> None:
        """`is_away`: no frames are coming, with a publisher or without.

        `is_recorded`: a recording needs the fallback even if there are no viewers.
        """
        if viewers or (self.rules.push and self.has_published):
            self.want()
        now = monotonic()
        is_watched = now < self._wanted_until
        is_recorded = is_recorded and has_recordable_fallback(self._context.settings, self._name)
        needs_fallback = is_away and (is_watched or is_recorded)
        wanted = self._wanted(publisher is None or self.has(publisher), is_watched, needs_fallback)
        for made_from, (relay, began) in list(self._running.items()):
            has_crashed = not relay.ref.is_alive() and now > began + RESTART_AFTER
            if has_crashed or made_from not in wanted:
                del self._running[made_from]
                relay.stop()
        for made_from, make in wanted.items():
            if made_from not in self._running:
                relay = make()
                if made_from in self._inherited:
                    relay.resume(self._inherited[made_from])
                self._running[made_from] = relay.launch(), now
        self._inherited.clear()
        for relay in self.running:
            if isinstance(relay, StandIn):
                # A recording counts as no viewer, so it starts no on-demand source.
                relay.demand(max(1, viewers) if is_watched else 0, writes)

    def stop(self) -> None:
        while self._running:
            self._running.popitem()[1][0].stop()

    def _wanted(
        self, is_free: bool, is_watched: bool, needs_fallback: bool
    ) -> dict[tuple[str, ...], Callable[[], Relay]]:
        context, stream, name, rules = self._context, self._stream, self._name, self.rules
        has_demand, origins = is_watched or bool(rules.push), context.settings.origin
        wanted: dict[tuple[str, ...], Callable[[], Relay]] = {}
        if rules.source:
            if is_free and (has_demand or not rules.on_demand):
                wanted["source", rules.source] = partial(
                    Puller, context, stream, name, [rules.source]
                )
        elif origins and is_free and has_demand:
            wanted["origin", *origins] = partial(EdgePuller, context, stream, name, self.downstream)
        if rules.fallback and needs_fallback:
            key = ("fallback", rules.fallback, *(AFTER_PUBLISH if self.has_published else ()))
            wanted[key] = partial(StandIn, stream, name, rules.fallback)
        if self.has_published or not rules.fallback:  # a fallback must not start a target's stream
            for url in rules.push:
                wanted["push", url] = partial(Pusher, context.settings, name, url)
        return wanted
