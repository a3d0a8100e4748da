"""Builds the actors of the sessions that an upgrade hands over, isolating each one's failure."""

import logging

from actors import Actor, registry
from fanout.context.context import Context
from fanout.hls.usher import Usher
from fanout.public.connection import PublicConnection
from fanout.upgrade import state
from fanout.upgrade.sessions import SessionFailure, SessionResults, decode_session, format_error
from fanout.worker.doorman import ROLES

log = logging.getLogger("fanout")


class SessionImporter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.clients: list[Actor] = []
        """They are not launched yet."""
        self.results = SessionResults()
        self.streams_without_publisher: set[str] = set()

    def import_session(self, saved: state.SavedSession) -> None:
        """Closing a failed session's sockets affects no client while the old worker has them."""
        client_count = len(self.clients)
        try:
            with self._context.gate.undo_count_on_error(saved.peer):
                self._restore_session(decode_session(saved))
        except Exception as error:
            if len(self.clients) > client_count:
                self.clients.pop().discard()
            for sock in saved.sockets:
                sock.close()
            if saved.published_stream:
                self.streams_without_publisher.add(saved.published_stream)
            failure = SessionFailure(saved.type_name, saved.peer, format_error(error))
            self.results.failures.append(failure)
        else:
            self.results.restored_types.add(saved.type_name)

    def log_failures(self) -> None:
        for failure in self.results.failures:
            text = "the upgrade closed a session (%s) that could not be restored: %s"
            log.error(text, failure.type_name, failure.error, extra={"peer": failure.peer})

    def _restore_session(self, session: object) -> None:
        context = self._context
        if isinstance(session, state.SavedHlsViewer):
            usher = registry.names["usher"]
            assert isinstance(usher, Usher)
            usher.inherit(session.entry, session.since, session.is_kicked)
        elif isinstance(session, state.SavedRequests):
            exchange, download = session.exchange, session.download
            connection = self._construct_client(PublicConnection, exchange.socket, exchange.address)
            connection.resume(
                exchange, download.on(context.archive.queues.disk) if download else None
            )
        else:
            self._construct_client(ROLES[type(session)], session)

    def _construct_client[T: Actor](self, actor_type: type[T], *arguments: object) -> T:
        """It is listed first, so that it can be discarded if its constructor fails halfway."""
        self.clients.append(client := actor_type.__new__(actor_type))
        client.__init__(self._context, *arguments)  # type: ignore[misc]
        return client
