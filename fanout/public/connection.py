"""What `--http` serves."""

import contextlib
import functools
from http import HTTPStatus
from time import monotonic
from urllib.parse import parse_qsl

from actors import ASK_ERRORS, RawSocket, named
from actors.ref import THIS_NODE
from fanout.address import Address, host_of
from fanout.connection.seating import admit_viewer, bring_on_air, can_be_pulled, is_on_air, node_for
from fanout.connection.state import Client, HttpViewing
from fanout.context.context import Context
from fanout.delivery.messages import Place
from fanout.errors import BusyError
from fanout.hls.serving import HlsClient, node_for_hls
from fanout.http.access import check_host, get_cross_origin_headers, get_forwarded_host
from fanout.http.connection import Exchange, HttpConnection
from fanout.http.messages import HttpError, Request, Response, refusal
from fanout.http.pages import player_page
from fanout.http.routes import HLS, PAGE, RECORDING, Route, route_of
from fanout.proxy.trust import is_listed
from fanout.public.recordings import serve_recording

PREFLIGHT = b"Access-Control-Allow-Headers: *\r\nAccess-Control-Max-Age: 600\r\n"


def serve_public(context: Context, sock: RawSocket, address: str, is_proxied: bool = False) -> None:
    """Raises BusyError."""
    try:
        context.gate.check_connection(host_of(address))
    except BusyError as error:
        response = refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        with contextlib.suppress(OSError):
            sock.send(response.head(keeps_alive=False) + response.body)
        raise
    connection = PublicConnection(context, sock, address)
    connection.is_proxied = is_proxied
    connection.launch()


class PublicConnection(HttpConnection):
    def __init__(self, context: Context, sock: RawSocket, address: str) -> None:
        super().__init__(sock, address)
        self.context, self.host = context, host_of(address)
        context.gate.count(self.host, 1)

    @functools.cached_property
    def _hls(self) -> HlsClient:
        return HlsClient(self.context, self.address)

    def on_stop(self) -> None:
        self.context.gate.count(self.host, -1)
        super().on_stop()

    def common_headers(self, request: Request) -> bytes:
        return get_cross_origin_headers(request, self.context.settings.allow_origins)

    def answer(self, request: Request) -> Response | None:
        if request.method == b"OPTIONS":
            return Response(headers=PREFLIGHT)
        if request.path == b"/healthz":
            return self._health()
        address, route = self._identify_client(request), route_of(request.path)
        try:
            if route.protocol == HLS:
                if not route.file and (node := node_for_hls(self.context, route.name)) != THIS_NODE:
                    self._leave_for(node, self.save())
                    return None
                return self._hls.answer(route, request, address)
            if route.protocol == RECORDING:
                return serve_recording(self.context, route, request, self.client_host)
            if route.protocol == PAGE:
                return self._page(route)
            self._play(route, request, address)
        except ASK_ERRORS:
            raise BusyError("the server is too busy") from None
        return None

    def _identify_client(self, request: Request) -> str:
        """The client's HOST:PORT. Raises HttpError or PeerError."""
        context, settings = self.context, self.context.settings
        # A browser cannot send a PROXY header, so DNS rebinding cannot make such a connection.
        if context.is_http_on_loopback and not self.is_proxied:
            check_host(request, settings.http, settings.allow_hosts)
        self.client_host = self.host
        if not settings.caches or not is_listed(self.host, settings.caches):
            return self.address
        context.blocks.check("play", self.host)
        self.client_host = get_forwarded_host(request, settings.caches)
        return str(Address.parse(self.address)._replace(host=self.client_host))

    def _health(self) -> Response:
        try:
            self.context.gate.check_health()
        except BusyError as error:
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
        return Response(b"ok\n")

    def _page(self, route: Route) -> Response:
        """With an `on_play`, not even whether the stream exists is given away."""
        response = player_page(self.context.settings.allow_origins)
        is_open = "on_play" not in self.context.hooks.functions
        if is_open and not can_be_pulled(self.context, route.name) and not is_on_air(route.name):
            response.status = HTTPStatus.NOT_FOUND
        return response

    def _play(self, route: Route, request: Request, address: str) -> None:
        query = dict(parse_qsl(request.query.decode(errors="replace"), keep_blank_values=True))
        if self.client_host != self.host:
            self.context.gate.check_connection(self.client_host)
        name = admit_viewer(self.context, route.name, query, self.client_host, route.protocol)
        if not bring_on_air(self.context, name):
            raise HttpError(HTTPStatus.NOT_FOUND, "the stream is not on air")
        node = node_for(self.context, name)
        client, headers = Client(self.socket, address), self.common_headers(request)
        place = Place(0, is_unchunked=request.version == "1.0")
        state = HttpViewing(client, name, place, query, monotonic(), route.protocol, headers)
        state.is_head = request.method == b"HEAD"
        self._leave_for(node, state)

    def _leave_for(self, node: int, state: HttpViewing | Exchange) -> None:
        self.cancel_triggers()
        self.exit()
        self.owns_socket = not named("doorman", node).tell(state)
