"""The master's list of where each stream lives."""

from msgspec import Struct

from actors import Actor, Down, Ref, handles


class Register(Struct):
    """Offers an actor for a feed's name. The answer is the one that holds the name now."""

    name: str
    candidate: Ref | None


class RegisterAll(Struct):
    feeds: dict[str, Ref]


class Directory(Actor):
    kind = "directory"
    mailbox_limit = 100_000

    def __init__(self, streams: dict[str, Ref]) -> None:
        """`streams` outlives the actor, so that a restart loses nothing."""
        super().__init__()
        self.register("directory")
        self.streams = streams
        self._names = {stream: name for name, stream in streams.items()}
        for stream in self._names:
            self.monitor(stream)

    @handles(Register)
    def _register(self, offer: Register) -> Ref | None:
        if offer.name not in self.streams and offer.candidate is not None:
            self.streams[offer.name], self._names[offer.candidate] = offer.candidate, offer.name
            self.monitor(offer.candidate)
        return self.streams.get(offer.name)

    @handles(RegisterAll)
    def _register_all(self, offer: RegisterAll) -> None:
        for name, feed in offer.feeds.items():
            self._register(Register(name, feed))

    def on_down(self, down: Down) -> None:
        del self.streams[self._names.pop(down.ref)]
