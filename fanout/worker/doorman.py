"""Starts the actor for a connection that changes role, or comes from another worker."""

import contextlib
from collections.abc import Iterator
from typing import cast

from actors import Actor, RawSocket, Ref, handles, registry
from fanout.connection.connection import Connection
from fanout.connection.greeter import Greeter
from fanout.connection.http_viewer import HttpViewer
from fanout.connection.publisher import Publisher
from fanout.connection.rtmp_viewer import RtmpViewer
from fanout.connection.state import Greeting, HttpViewing, Publishing, Viewing
from fanout.context.blocks import Blocks
from fanout.context.context import Context
from fanout.feed.messages import StartFeed
from fanout.http.connection import Exchange
from fanout.public.connection import PublicConnection
from fanout.worker.feeds import make_feed

ROLES: dict[type, type[Connection]] = {
    Greeting: Greeter,
    Publishing: Publisher,
    Viewing: RtmpViewer,
    HttpViewing: HttpViewer,
}


class Doorman(Actor):
    kind = "doorman"
    mailbox_limit = 100_000

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.register("doorman")
        self._context = context

    @handles(Blocks)
    def _update_blocks(self, blocks: Blocks) -> None:
        self._context.blocks = blocks

    @handles(*ROLES)
    def _admit(self, state: Greeting | Publishing | Viewing) -> Ref | None:
        with self._close_on_error(state.client.socket, state.client.address):
            return ROLES[type(state)].start(self._context, state)
        return None

    @handles(Exchange)
    def _take_over(self, exchange: Exchange) -> None:
        with self._close_on_error(exchange.socket, exchange.address):
            ref = PublicConnection.start(self._context, exchange.socket, exchange.address)
            connection = cast(PublicConnection, registry.actors[cast(int, ref.id)])
            try:
                connection.resume(exchange, None)  # it has not run yet
            except Exception as error:
                self.report(error, f"the session of {exchange.address}")
                connection.kill()  # its on_stop closes the socket and releases the count

    @handles(StartFeed)
    def _start_feed(self, order: StartFeed) -> Ref:
        return make_feed(self._context, order.feed).launch().ref

    @contextlib.contextmanager
    def _close_on_error(self, sock: RawSocket, address: str) -> Iterator[None]:
        try:
            with self._context.gate.undo_count_on_error(address):
                yield
        except Exception as error:
            self.report(error, f"the session of {address}")
            sock.close()
