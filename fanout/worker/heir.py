"""A new worker's part in an upgrade. Until `Go` it touches no socket and no file."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from time import monotonic

import gevent

from actors import Actor, RawSocket, handles, named, registry
from actors.deferral import defer_messages
from fanout import kept
from fanout.connection.publisher import Publisher
from fanout.context.context import Context
from fanout.delivery.writer import EXPECT_FOR, Writer
from fanout.errors import BusyError
from fanout.feed.batch import Batch
from fanout.feed.messages import LOCATOR, Find, Resume
from fanout.handlers import api
from fanout.relay.saved import SavedRelay
from fanout.stream.stream import Stream
from fanout.upgrade import state
from fanout.upgrade.handler_state import load_state
from fanout.upgrade.hatch import Hatch
from fanout.upgrade.progress import REPORT_INTERVAL, ProgressReporter
from fanout.upgrade.sessions import SessionResults
from fanout.upgrade.settling import pause_client_input, settle, wait_for_rest
from fanout.worker.archivist import Archivist
from fanout.worker.boot import Connect, Feeds, Inherit
from fanout.worker.feeds import make_feed
from fanout.worker.session_import import SessionImporter

SETTLE_TIMEOUT, SEATING_TIMEOUT = 20.0, 2.0


class Heir(Actor):
    """A crash of its fails the upgrade, and the old code is told the cause."""

    kind = "heir"

    def __init__(
        self,
        context: Context,
        ports: Mapping[str, Callable[[RawSocket, str], object]],
        open_doors: Callable[[], object],
    ) -> None:
        super().__init__()
        self.register("heir")
        self._context, self._ports, self._open_doors = context, ports, open_doors
        self._feeds: dict[str, Actor] = {}
        self._sessions = SessionImporter(context)
        self._pause = contextlib.ExitStack()
        self._rest = state.Parcel()
        """What has to wait for the directory, or for `Go`."""

    @handles(Inherit)
    def _inherit(self, order: Inherit) -> Feeds:
        # A recorder that started before the directory lists the feeds would create duplicates.
        self._pause.enter_context(defer_messages([Archivist], [object]))
        self._reporter = ProgressReporter(order.progress_socket, self._context.gate.beat)
        dock = Hatch(order.dock, report_progress=self._reporter.report_progress)
        senders, rest = order.senders, self._rest
        while senders:
            parcel: state.Parcel = dock.receive(state.Parcel)
            senders -= parcel.is_last
            self._unpack(parcel)
            for field in ("streams", "channels", "relays", "arrivals"):
                getattr(rest, field).extend(getattr(parcel, field))
        dock.close()
        return Feeds({name: feed.ref for name, feed in self._feeds.items()})

    @handles(Connect)
    def _connect(self, _: Connect) -> SessionResults:
        context, writer = self._context, _get_writer()
        self._pause.close()
        for feed in self._feeds.values():
            feed.restart_timers()  # or it could end as unused before anyone has subscribed
            feed.launch()
        for saved in self._rest.streams:
            if saved.filer is not None and isinstance(stream := self._feeds[saved.name], Stream):
                kept.restore(context.archive.begin(stream).filer, saved.filer)
        # Where several old workers had the feed, the longest reel serves all their viewers.
        for channel in sorted(self._rest.channels, key=lambda channel: -len(channel.batches)):
            writer.inherit(channel.feed, _convert_batches(channel), channel.off_air_since)
            writer.channels[channel.feed].expecting_until = math.inf  # until `Go`
            self._reporter.report_progress()
        for session in self._rest.sessions:
            self._sessions.import_session(session)
            self._reporter.report_progress()
        for client in self._sessions.clients:
            if isinstance(client, Publisher):
                here = self._feeds.get(client.name)  # spares a trip to the master for each
                client.stream = here.ref if here else LOCATOR.ask(Find(client.name)).stream
        monitor = gevent.spawn(self._report_link_progress)
        settle(SETTLE_TIMEOUT)
        monitor.kill()
        self._reporter.close()
        return self._sessions.results

    @handles(state.Go)
    def _go(self, _: state.Go) -> None:
        """No client is read until it is stopped, when all workers have everyone back in place."""
        relays: dict[str, list[SavedRelay]] = defaultdict(list)
        for relay in self._rest.relays:
            relays[relay.stream].append(relay)
        self._pause.enter_context(pause_client_input(self._context))
        self._sessions.log_failures()
        for client in self._sessions.clients:
            client.restart_timers()
            client.launch()
        for channel in _get_writer().channels.values():
            channel.expecting_until = monotonic() + EXPECT_FOR
        self._open_doors()
        wait_for_rest(SEATING_TIMEOUT)
        for saved in self._rest.streams:
            is_lost = saved.name in self._sessions.streams_without_publisher
            resume = Resume(saved.has_publisher and not is_lost, relays[saved.name])
            self._feeds[saved.name].ref.tell(resume)
        wait_for_rest(SEATING_TIMEOUT)
        for arrival in self._rest.arrivals:
            with contextlib.suppress(BusyError):
                self._ports[arrival.port](arrival.socket, arrival.address)

    def on_failure(self, *_: object) -> None:
        named("supervisor").stop(block=False)  # or the worker would live on with its doors shut

    def on_stop(self) -> None:
        self._pause.close()

    def _report_link_progress(self) -> None:
        """Subscribing to another worker's feeds transfers their cached media over a link."""
        links = [link for node, link in registry.links.items() if node != self._context.master]
        last_count = -1
        with contextlib.suppress(ConnectionError):
            while True:
                if (count := sum(link.messages_handled for link in links)) != last_count:
                    last_count = count
                    self._reporter.report_progress()
                gevent.sleep(REPORT_INTERVAL)

    def _unpack(self, parcel: state.Parcel) -> None:
        context, report_progress = self._context, self._reporter.report_progress
        for saved in parcel.streams:
            stream = self._feeds[saved.name] = Stream(saved.name, context)
            handle = None
            if saved.handler_state is not None:
                handle = api.Stream(saved.name, load_state(saved.handler_state, report_progress))
            stream.inherit(saved.batcher, _convert_batches(saved), saved.is_borrowing, handle)
            report_progress()
        for packager in parcel.packagers:
            self._feeds[packager.feed] = kept.restore(
                make_feed(context, packager.feed), packager.saved
            )
            report_progress()
        for actor in self._feeds.values():
            registry.actors[actor.id] = actor  # others may subscribe before it runs
        for session in parcel.sessions:
            if session.type_name == state.SavedHlsViewer.__name__:
                self._rest.sessions.append(session)  # it needs its feed in the directory
            else:
                self._sessions.import_session(session)


def _get_writer() -> Writer:
    writer = registry.names["writer"]
    assert isinstance(writer, Writer)
    return writer


def _convert_batches(saved: state.SavedStream | state.SavedChannel) -> list[Batch]:
    batches: list[Batch] = kept.convert_saved(saved.batches, list[Batch])
    return batches
