"""Finds a feed for this worker, starting it here if it lives nowhere yet."""

import contextlib
import itertools
from collections.abc import Callable
from time import monotonic

from actors import ASK_ERRORS, Actor, Down, Ref, handles, named
from actors.ref import ASK_TIMEOUT
from fanout.feed.directory import Register
from fanout.feed.formats import split_feed
from fanout.feed.messages import Find, Found, StartFeed

LOOK_AHEAD = 200
PLACEMENT_TIMEOUT = 1.0


class Locator(Actor):
    kind = "locator"
    mailbox_limit = 20_000

    def __init__(self, master: int, make_feed: Callable[[str], Actor]) -> None:
        super().__init__()
        self.register("locator")
        self._make_feed, self._directory = make_feed, named("directory", master)
        self._streams: dict[str, Ref] = {}
        self._names: dict[Ref, str] = {}

    @handles(Find)
    def _find(self, find: Find) -> Found:
        found = Found(find.name, self._streams.get(find.name) or self._look_up(find))
        if find.reply_to is not None:
            find.reply_to.tell(found)
        return found

    def on_down(self, down: Down) -> None:
        del self._streams[self._names.pop(down.ref)]

    def _start(self, feed: str) -> Ref:
        """A Packager goes beside its Stream, so that no other worker's death costs it frames."""
        name, _ = split_feed(feed)
        if name != feed:
            with contextlib.suppress(*ASK_ERRORS):
                stream = self._streams.get(name) or self._directory.ask(Register(name, None))
                if stream is not None and not stream.is_local:
                    doorman = named("doorman", stream.node)
                    started: Ref = doorman.ask(StartFeed(feed), timeout=PLACEMENT_TIMEOUT)
                    return started
        return self._make_feed(feed).launch().ref

    def _look_up(self, find: Find) -> Ref | None:
        """Those that wait go to the master too, or a storm of starts would cost a trip each."""
        letters = itertools.islice(self.mailbox.letters, LOOK_AHEAD if find.start else 0)
        waiting = [mail.name for mail, *_ in letters if isinstance(mail, Find) and mail.start]
        offers = []
        for name in dict.fromkeys([find.name, *waiting]):
            if name not in self._streams:
                # Offering a ready candidate means that the master never has to wait for a worker.
                candidate = self._start(name) if find.start else None
                answer = self._directory.ask(Register(name, candidate), block=False)
                offers.append((name, candidate, answer))
        deadline = monotonic() + ASK_TIMEOUT
        for name, candidate, answer in offers:
            stream: Ref | None = None
            with contextlib.suppress(*ASK_ERRORS):
                stream = answer.get(timeout=max(0, deadline - monotonic()))
            if candidate is not None and stream != candidate:
                candidate.stop(block=False)
            if stream is not None:
                self._streams[name], self._names[stream] = stream, name
                self.monitor(stream)
        return self._streams.get(find.name)
