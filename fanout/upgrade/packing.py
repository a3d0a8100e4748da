"""Sorts all that an old worker holds into parcels for the new ones. It changes nothing."""

import copy
import functools
import itertools
import zlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from actors import registry
from fanout import kept
from fanout.connection.connection import Connection
from fanout.connection.greeter import Greeter
from fanout.connection.publisher import Publisher
from fanout.connection.reception import Reception
from fanout.connection.state import Greeting, Publishing, Viewing
from fanout.connection.viewer import Viewer
from fanout.context.context import Context
from fanout.delivery.writer import Writer
from fanout.feed.formats import split_feed
from fanout.hls.usher import Enter, Usher
from fanout.hls.viewer import HlsViewer, Ticket
from fanout.packaging.packager import Packager
from fanout.public.connection import PublicConnection
from fanout.public.recordings import Download
from fanout.stream.stream import Stream
from fanout.upgrade import state
from fanout.upgrade.buffers import mark_bulk
from fanout.upgrade.handler_state import dump_state
from fanout.upgrade.hatch import MOST_FDS, Hatch
from fanout.upgrade.sessions import export_session


class Packing:
    """With as many workers as before all stays where it is. Otherwise all is spread anew."""

    def __init__(
        self, context: Context, docks: list[Hatch], report_progress: Callable[[], None]
    ) -> None:
        self._context, self._docks, self._report_progress = context, docks, report_progress
        self._is_respread = len(docks) != context.settings.workers
        self._parcels, self._counts = [state.Parcel() for _ in docks], [0] * len(docks)
        self._last_parcels = [state.Parcel(is_last=True) for _ in docks]
        """All media for one worker goes in one parcel, so that each buffer is written once."""
        self._turns = itertools.count(context.gate.worker)
        self._channels_sent: set[tuple[int, str]] = set()
        self.left_behind: list[str] = []
        """What has to reconnect."""

    def send_all(self) -> None:
        """Raises UserError, and what a hatch does."""
        for actor in list(registry.actors.values()):
            self._report_progress()
            if actor.is_exiting:
                continue
            if isinstance(actor, Connection):
                self._add_connection(actor)
            elif isinstance(actor, PublicConnection):
                self._add_requests(actor)
            elif isinstance(actor, Stream):
                self._add_stream(actor)
            elif isinstance(actor, Packager):
                attributes = mark_bulk(kept.save(actor), actor.bytes_held())
                parcel = self._last_parcels[self._home(split_feed(actor.feed)[0])]
                parcel.packagers.append(state.SavedPackager(actor.feed, attributes))
            elif isinstance(actor, Usher):
                self._add_hls_viewers(actor)
            elif isinstance(actor, Reception) and not actor.taken:
                self._add(self._any(), "arrivals", state.Arrival(*actor.arrival))
        for parcels in (self._parcels, self._last_parcels):
            for dock, parcel in zip(self._docks, parcels, strict=True):
                dock.send(parcel)

    def _add(self, worker: int, field: str, item: Any) -> None:
        getattr(self._parcels[worker], field).append(item)
        self._counts[worker] += 1
        if self._counts[worker] == MOST_FDS - 1:  # no item has more than one socket
            self._docks[worker].send(self._parcels[worker])
            self._parcels[worker], self._counts[worker] = state.Parcel(), 0

    def _home(self, name: str) -> int:
        if self._is_respread:
            return zlib.crc32(name.encode()) % len(self._docks)
        return self._context.gate.worker

    def _any(self) -> int:
        if self._is_respread:
            return next(self._turns) % len(self._docks)
        return self._context.gate.worker

    def _add_connection(self, actor: Connection) -> None:
        if not actor.is_reading:
            return  # it has had its last word
        if isinstance(actor, Viewer):
            self._add_viewer(actor)
        elif isinstance(actor, Publisher):
            saved = export_session(Publishing, actor.address, actor.get_state)
            saved.published_stream = actor.name if actor.take else ""
            self._add(self._home(actor.name), "sessions", saved)
        elif isinstance(actor, Greeter):
            greeting = Greeting(actor.client, actor.request)
            saved = export_session(Greeting, actor.address, lambda: greeting)
            self._add(self._any(), "sessions", saved)

    def _add_requests(self, actor: PublicConnection) -> None:
        def get_state() -> state.SavedRequests:
            download = actor.rest if isinstance(actor.rest, Download) else None
            return state.SavedRequests(actor.save(), download)

        saved = export_session(state.SavedRequests, actor.address, get_state)
        self._add(self._any(), "sessions", saved)

    def _add_viewer(self, viewer: Viewer) -> None:
        writer, worker = registry.names["writer"], self._home(viewer.name)
        assert isinstance(writer, Writer)
        seat, channel = writer.seats.get(viewer.ref, (None, None))
        if channel is not None:
            settings = self._context.settings
            if len(channel.seats) * settings.workers > settings.small_audience:
                worker = self._any()
            if (worker, channel.name) not in self._channels_sent:
                self._channels_sent.add((worker, channel.name))
                batches = mark_bulk(channel.reel.batches, channel.reel.size)
                saved = state.SavedChannel(channel.name, batches, channel.off_air_since)
                self._last_parcels[worker].channels.append(saved)

        def get_state() -> Viewing:
            viewing = copy.copy(viewer.state)
            if seat is not None and channel is not None:
                viewing.place = channel.place_of(seat)
            return viewing

        self._add(worker, "sessions", export_session(type(viewer.state), viewer.address, get_state))

    def _add_hls_viewers(self, usher: Usher) -> None:
        def get_state(ticket: Ticket, viewer: HlsViewer) -> state.SavedHlsViewer:
            entry = Enter(
                ticket,
                viewer.address,
                viewer.name,
                viewer.query,
                viewer.fallback_access,
                viewer.requests,
            )
            return state.SavedHlsViewer(entry, viewer.since, viewer.is_exiting)

        for ticket, viewer in usher.viewers.items():
            getter = functools.partial(get_state, ticket, viewer)
            saved = export_session(state.SavedHlsViewer, viewer.address, getter)
            self._add(ticket.home % len(self._docks), "sessions", saved)

    def _add_stream(self, stream: Stream) -> None:
        worker, has_publisher = self._home(stream.name), stream.publisher is not None
        for made_from, relay in stream.relays.by_origin() if stream.relays else ():
            if (saved := relay.save()) is not None:
                self._add(worker, "relays", replace(saved, stream=stream.name, made_from=made_from))
                continue
            has_publisher &= relay.ref != stream.publisher
            if relay.status.state in ("up", "slow"):
                self.left_behind.append(f"the {relay.kind} of {stream.name} ({relay.status.peer})")
        recorder, handle = self._context.archive.recorders.get(stream), stream.handle
        saved_stream = state.SavedStream(
            stream.name,
            stream.batcher,
            mark_bulk(stream.reel.since_start(), stream.reel.size),
            stream.is_borrowing,
            has_publisher,
            dump_state(stream.name, handle.state, self._report_progress) if handle else None,
            kept.save(recorder.filer) if recorder else None,
        )
        self._last_parcels[worker].streams.append(saved_stream)
