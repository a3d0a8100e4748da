"""Answers one connection's HLS requests.

A player is sent from `NAME.m3u8` to a media playlist whose query tells it from other viewers.
`on_play` decides once for each viewer. While there is one, the segments' URLs carry that query too,
and it decides again when a second player uses a viewer's URL.
"""

import itertools
import re
import secrets
import zlib
from http import HTTPStatus
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, quote

from actors import ASK_ERRORS, Ref, Timeout, named, registry
from actors.ref import THIS_NODE
from fanout.address import host_of
from fanout.connection.seating import (
    admit_viewer,
    bring_on_air,
    decide_fallback_access,
    home_for_few,
    is_on_air,
)
from fanout.context.context import Context
from fanout.errors import FALLBACK_REFUSED, PeerError
from fanout.feed.formats import SEGMENTS, feed_of
from fanout.feed.messages import LOCATOR, Find
from fanout.hls import playlist
from fanout.hls.shelf import Shelf, shelves
from fanout.hls.usher import LEASE, Admission, CheckIn, Enter, Usher
from fanout.hls.viewer import VIEWER, Ticket
from fanout.http.messages import NO_STORE, HttpError, Request, Response
from fanout.http.routes import Route
from fanout.packaging.segments import FEWEST

PLAYLIST_TYPE = "application/vnd.apple.mpegurl"
FOR_GOOD, PRIVATE = "public, max-age=3600, immutable", "private, no-store"
FIRST_SEGMENT_TIMEOUT, CATCH_UP_TIMEOUT, LINK_TIMEOUT = 25.0, 5.0, 0.5
SEGMENT_NUMBER = re.compile(r"-([0-9]{1,18})\.m4s$")
URL_PUNCTUATION = "%&=+!$()*,;:@/?"


class HlsClient:
    def __init__(self, context: Context, address: str) -> None:
        self._context, self._peer_address = context, address
        self._address, self._host, self._user_agent = address, host_of(address), b""
        """Those of the current request: a cache sends many clients' requests on one connection."""
        self._asked_for, self._query, self._lease_ends = "", b"", 0.0
        self._admission = Admission("", {})
        self._ticket: Ticket | None = None
        self._listed: dict[bytes, int] = {}
        """The newest segment that this connection has shown its latest viewer, by the query."""

    def answer(self, route: Route, request: Request, address: str) -> Response:
        """Raises HttpError, PeerError or any of ASK_ERRORS."""
        user_agent = request.headers.get(b"user-agent", b"")
        if address != self._address or user_agent != self._user_agent:
            self._address, self._host, self._user_agent = address, host_of(address), user_agent
            self._lease_ends = 0.0
        is_guarded, query = "on_play" in self._context.hooks.functions, request.query
        if not route.file:
            return self._point_to_media(route, request, is_guarded)
        if route.file == playlist.MEDIA_PLAYLIST:
            return self._list_segments(route, request, is_guarded)
        if is_guarded:
            match = SEGMENT_NUMBER.search(route.file) if request.method != b"HEAD" else None
            shelf = self._shelf_for(route.name, query, int(match[1]) if match else None)
        else:
            self._context.blocks.check("play", self._host)
            shelf = _open_shelf(self._context, route.name)
        if (item := shelf.items.get(route.file)) is None:
            # The playlist may have come from a worker that got the segment a moment sooner.
            patience = CATCH_UP_TIMEOUT if _may_come(shelf, route.file) else LINK_TIMEOUT
            shelf.wait_until(lambda: route.file in shelf.items, patience)
            if (item := shelf.items.get(route.file)) is None:
                raise HttpError(HTTPStatus.NOT_FOUND, "there is no such segment")
        if is_guarded and not self._is_admitted_to(item.source):
            raise PeerError(FALLBACK_REFUSED)
        if request.method != b"HEAD":
            item.count_request()
            shelf.bytes_sent += len(item.data)
        return Response(item.data, "video/mp4", PRIVATE if is_guarded else FOR_GOOD, file=item.file)

    def _list_segments(self, route: Route, request: Request, is_guarded: bool) -> Response:
        query, agent = request.query, self._user_agent
        shelf = _with_segments(self._shelf_for(route.name, query))
        is_chromium = b"range" in request.headers and b"Mozilla" in agent
        # A browser's own player may give up on a short list, unlike hls.js and FFmpeg.
        if len(shelf.window) < FEWEST and (is_chromium or b"AppleCoreMedia" in agent):
            shelf.wait_until(
                lambda: len(shelf.window) >= FEWEST or shelf.has_ended, FIRST_SEGMENT_TIMEOUT
            )
        # When play is pressed, Chromium's asks again, and fails for good if nothing is new.
        wants_news = is_chromium and VIEWER.search(query) is not None
        if wants_news:
            known = self._listed.get(query, shelf.newest)
            shelf.wait_until(lambda: shelf.newest > known or shelf.has_ended, shelf.longest_wait)
            self._listed = {query: shelf.newest}
        suffix = b"?" + _escaped(query) if is_guarded and query else b""
        text = self._get_playlist(shelf, is_guarded).replace(playlist.QUERY_PLACE, suffix)
        return Response(text, PLAYLIST_TYPE, PRIVATE if is_guarded or wants_news else shelf.cache)

    def _point_to_media(self, route: Route, request: Request, is_guarded: bool) -> Response:
        self._context.gate.drain.check_viewer()  # a cache's newcomers would pass as the cache
        query, headers = _escaped(request.query), request.headers
        is_shared = not is_guarded and (b"via" in headers or b"cdn-loop" in headers)
        if not is_shared:
            mark = f"viewer={self._context.gate.worker:02x}{secrets.token_hex(12)}".encode()
            query = b"&".join(filter(None, (query, mark)))
        if request.method == b"HEAD":  # it learns no URL to go on with, so it is no viewer
            shelf = _open_shelf(self._context, self._admit(route.name, _parse_query(query)))
        else:
            shelf = self._shelf_for(route.name, query)
        if _with_segments(shelf).has_ended:
            raise HttpError(HTTPStatus.NOT_FOUND, "the stream is not on air")
        if request.method != b"HEAD":
            self._get_playlist(shelf, is_guarded)  # raises if it may play none of the segments
        self._listed = {query: 0}
        url = f"{route.folder}/{playlist.MEDIA_PLAYLIST}{'?' * bool(query)}{query.decode()}"
        text = playlist.multivariant(shelf.window, url)
        return Response(text, PLAYLIST_TYPE, shelf.cache if is_shared else NO_STORE)

    def _is_admitted_to(self, source: str) -> bool:
        return not source or self._admission.fallback_access.get(source, False)

    def _get_playlist(self, shelf: Shelf, is_guarded: bool) -> bytes:
        """A viewer that is refused a fallback gets the newest unbroken range that it may play."""
        if not is_guarded or all(self._admission.fallback_access.values()):
            return shelf.playlist
        groups = itertools.groupby(
            shelf.window.get_listed(), lambda segment: self._is_admitted_to(segment.run.source)
        )
        if not (ranges := [list(segments) for is_admitted, segments in groups if is_admitted]):
            raise PeerError(FALLBACK_REFUSED)
        return playlist.media(ranges[-1], shelf.has_ended)

    def _shelf_for(self, asked_for: str, query: bytes, segment_number: int | None = None) -> Shelf:
        is_same_viewer = query == self._query and asked_for == self._asked_for
        if segment_number is not None or not is_same_viewer or monotonic() > self._lease_ends:
            if "on_play" in self._context.hooks.functions or VIEWER.search(query):
                user_agent_hash = zlib.crc32(self._user_agent)
                ticket = Ticket(self._host, asked_for, _escaped(query), user_agent_hash, False)
            else:
                ticket = Ticket(host_of(self._peer_address), asked_for, _escaped(query), 0, True)
            self._admission, self._ticket = self._check_in(CheckIn(ticket, segment_number)), ticket
            self._asked_for, self._query, self._lease_ends = asked_for, query, monotonic() + LEASE
        return _open_shelf(self._context, self._admission.name)

    def _check_in(self, check_in: CheckIn) -> Admission:
        context, ticket = self._context, check_in.ticket
        usher = named("usher", context.gate.node_of(ticket.home) or THIS_NODE)
        context.blocks.check("play", self._host)
        try:
            known: Admission | None = _ask(usher, check_in)
        except ASK_ERRORS as error:
            if isinstance(error, Timeout) and ticket == self._ticket:
                return self._admission  # its home is only busy, and those who watch carry on
            usher = named("usher")  # its home is being replaced
            known = usher.ask(check_in)
        if known is not None and not known.name:
            raise PeerError("the operator has closed this viewer")
        if known is not None and not known.is_other_player and not context.settings.streams:
            return known
        query = _parse_query(ticket.query)
        if known is None or known.is_other_player:
            name = self._admit(ticket.name, query)
        else:
            name = known.name
        decided = known.fallback_access if known else {}
        access = decide_fallback_access(context, name, query, self._host, "hls", decided)
        if known is None or access != decided:
            address = self._peer_address if ticket.is_shared else self._address
            usher.tell(Enter(ticket, address, name, query, access))
        return Admission(name, access)

    def _admit(self, asked_for: str, query: dict[str, str]) -> str:
        context = self._context
        context.gate.check_hls_viewer(self._host)
        name = admit_viewer(context, asked_for, query, self._host, "hls")
        if _open_shelf(context, name).has_ended and not bring_on_air(context, name):
            raise HttpError(HTTPStatus.NOT_FOUND, "the stream is not on air")
        return name


def _ask(usher: Ref, question: CheckIn) -> Any:
    """An ask costs as much as a request, so this worker's own usher is read directly."""
    own = registry.names.get("usher") if usher.is_local else None
    if isinstance(own, Usher) and own.mailbox.idle:  # with mail, it may be about to know more
        return own.check_in(question)
    return usher.ask(question, timeout=LINK_TIMEOUT * 2)


def node_for_hls(context: Context, name: str) -> int:
    """A small audience's connections go to its stream's worker, so segments need no copy here."""
    if name in shelves or context.settings.workers == 1:
        return THIS_NODE
    return home_for_few(context, Find(name, start=False), "usher")


def _open_shelf(context: Context, name: str) -> Shelf:
    if name not in shelves:
        is_cut = LOCATOR.ask(Find(feed_of(name, SEGMENTS), start=False)).stream is not None
        if not is_cut and not bring_on_air(context, name):
            raise HttpError(HTTPStatus.NOT_FOUND, "the stream is not on air")
    shelf = shelves.get(name) or Shelf(name).launch()
    if not shelf.has_ended:
        shelf.used_at = monotonic()
    return shelf


def _may_come(shelf: Shelf, file: str) -> bool:
    if not shelf.is_subscribed or not shelf.window:
        return True
    found = SEGMENT_NUMBER.search(file)
    return found is not None and int(found[1]) > shelf.newest


def _with_segments(shelf: Shelf) -> Shelf:
    if not shelf.window:
        shelf.wait_until(lambda: shelf.is_subscribed, CATCH_UP_TIMEOUT)
    if shelf.window and not shelf.has_ended:
        return shelf
    is_coming = not shelf.refusal and (not shelf.has_ended or is_on_air(shelf.name))
    if is_coming:
        had_ended = shelf.has_ended
        shelf.wait_until(
            lambda: (
                shelf.refusal or shelf.has_ended != had_ended or (shelf.window and not had_ended)
            ),
            FIRST_SEGMENT_TIMEOUT,
        )
    if shelf.refusal:
        raise HttpError(HTTPStatus.NOT_ACCEPTABLE, shelf.refusal)
    if not shelf.window and not is_on_air(shelf.name):
        raise HttpError(HTTPStatus.NOT_FOUND, "the stream is not on air")
    if not shelf.window:
        raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "the stream sends no key frame")
    return shelf


def _parse_query(query: bytes) -> dict[str, str]:
    """What `on_play` sees of an escaped query."""
    return dict(parse_qsl(VIEWER.sub(b"", query).decode(), keep_blank_values=True))


def _escaped(query: bytes) -> bytes:
    """Fit to stand in a playlist, and the same after a player has sent it back."""
    return quote(query, URL_PUNCTUATION).encode()
