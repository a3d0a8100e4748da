"""A connection from its first byte until it may publish or play."""

from time import monotonic

from actors import ASK_ERRORS, handles, named
from fanout.connection.connection import Connection
from fanout.connection.seating import admit_viewer, node_for
from fanout.connection.state import Credential, Greeting, Publishing, Viewing
from fanout.context.context import Context
from fanout.context.intake import READABLE
from fanout.delivery.messages import Place
from fanout.errors import BusyError, PeerError
from fanout.feed.messages import LOCATOR, Dismiss, Find
from fanout.feed.name import parse_name
from fanout.handlers.admission import admit
from fanout.rtmp.client import BUSY
from fanout.rtmp.session import Event, Play, Publish

HANDSHAKE_TIMEOUT = 10.0


class HandshakeDue:
    pass


class Greeter(Connection):
    kind = "connection"

    def __init__(self, context: Context, state: Greeting) -> None:
        super().__init__(context, state.client)
        self.request = state.request
        """The one that it has yet to answer."""
        self.after(HANDSHAKE_TIMEOUT, HandshakeDue())
        self.after(context.settings.idle_timeout, Dismiss("it neither publishes nor plays"))

    def on_start(self) -> None:
        if self.request is not None:
            self.on_event(self.request)
        self.process_input()
        self.mailbox.signal(READABLE)

    def on_event(self, event: Event) -> None:
        if not isinstance(event, Publish | Play):
            return
        self.request = event
        refusal = "NetStream.Play.Failed" if type(event) is Play else "NetStream.Publish.BadName"
        busy = BUSY if type(event) is Play else refusal
        try:
            name, query = parse_name(event.app, event.name)
            if isinstance(event, Play):
                self._play(name, query)
            else:
                self._publish(name, query)
        except PeerError as error:
            self.refuse(busy if isinstance(error, BusyError) else refusal, str(error))
        except ASK_ERRORS:
            self.refuse(busy, "the server is too busy")

    @handles(HandshakeDue)
    def _handshake_due(self, _: HandshakeDue) -> None:
        if self.session.handshake_left:
            self.ref.tell(Dismiss(f"its handshake took over {HANDSHAKE_TIMEOUT:g} s"))

    def _publish(self, name: str, query: dict[str, str]) -> None:
        hooks, settings = self.context.hooks, self.context.settings
        is_left_to_handler = settings.handler_replaces_keys and "on_publish" in hooks.functions
        credential = None
        if (self.context.needs_keys or self.client.is_proxied) and not is_left_to_handler:
            if (key := query.get("key")) is None:
                raise PeerError("publishing needs the stream's key, as ?key=")
            credential = Credential(name, key)
            if not named("keeper", self.context.master).ask(credential):
                raise PeerError("the key is wrong for this stream")
        name = admit(hooks, "on_publish", name, query, self.host, self.protocol)
        self.context.blocks.check("publish", name)
        stream = LOCATOR.ask(Find(name)).stream
        if stream is None:
            raise PeerError("the server is too busy")
        self.become(Publishing(self.client, name, stream, None, credential), stream.node)

    def _play(self, name: str, query: dict[str, str]) -> None:
        name = admit_viewer(self.context, name, query, self.host, self.protocol)
        node = node_for(self.context, name)
        self.session.accept_play()
        place = Place(self.session.stream_id)
        self.become(Viewing(self.client, name, place, query, monotonic()), node)
