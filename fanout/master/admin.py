"""What `--admin` serves: Prometheus metrics and the list of streams, totalled over workers."""

import dataclasses
import hmac
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import ClassVar, get_args

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from actors import RawSocket, Ref
from fanout.control.reports import Trouble
from fanout.errors import BusyError, UserError
from fanout.http.access import SAME_SITE_ONLY, check_host
from fanout.http.connection import HttpConnection
from fanout.http.messages import HttpError, Request, Response, refusal
from fanout.http.pages import streams_page
from fanout.listener import Listener
from fanout.master.gathering import gather_streams
from fanout.master.server import Server
from fanout.threads import off_loop

log = logging.getLogger("fanout")
MAX_CONNECTIONS = 256
"""Bounds the descriptors that clients can take from the master."""
WORKER_GAUGES = {
    "worker_cpu_ratio": ("Share of a core used in the last second.", "cpu", 0.01),
    "worker_memory_bytes": ("Resident memory.", "memory", 1),
    "worker_loop_lag_seconds": ("How late a timer ran, at worst, in the last second.", "lag", 1),
    "worker_longest_mailbox": ("Messages or frames in the longest mailbox.", "longest_mailbox", 1),
}
STREAM_GAUGES = {
    "stream_viewers": ("Viewers on all workers.", "viewers"),
    "stream_bits_per_second": ("What the publisher sends.", "bitrate"),
    "stream_frames_per_second": ("Video frames.", "frame_rate"),
    "stream_late_seconds": ("How far the publisher is behind real time.", "late"),
}


def serve_admin(server: Server, sock: RawSocket) -> Ref:
    registry = CollectorRegistry()
    registry.register(Metrics(server))

    def accept_connection(client: RawSocket, address: str) -> None:
        if AdminConnection.open_count >= MAX_CONNECTIONS:
            raise BusyError(f"the admin listener has {MAX_CONNECTIONS} connections, its limit")
        AdminConnection.start(server, registry, client, address)

    return Listener.start("admin", sock, accept_connection)


class AdminConnection(HttpConnection):
    open_count: ClassVar[int] = 0

    def __init__(
        self, server: Server, registry: CollectorRegistry, sock: RawSocket, address: str
    ) -> None:
        super().__init__(sock, address)
        self._server, self._registry = server, registry
        AdminConnection.open_count += 1

    def on_stop(self) -> None:
        AdminConnection.open_count -= 1
        super().on_stop()

    def common_headers(self, request: Request) -> bytes:
        return SAME_SITE_ONLY

    def answer(self, request: Request) -> Response:
        settings = self._server.settings
        if not self._server.needs_api_token:
            check_host(request, settings.admin, settings.allow_hosts)
        elif not self._has_valid_token(request):
            request.keeps_alive = False
            return _refuse_unauthorized(request)
        if request.path == b"/metrics":
            return Response(generate_latest(self._registry), CONTENT_TYPE_LATEST)
        if request.path == b"/streams":
            found = {
                "streams": gather_streams(self._server),
                "http": str(self._server.http.address),
            }
            return Response(msgspec.json.encode(found), "application/json")
        if request.path == b"/":
            return streams_page([])
        raise HttpError(HTTPStatus.NOT_FOUND)

    def _has_valid_token(self, request: Request) -> bool:
        api_token = self._server.api_token
        try:
            expected = api_token.get_cached_token() or off_loop(api_token.load_token)
        except UserError as error:
            log.error("%s", error)
            return False
        scheme, _, token = request.headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), expected.encode())


def _refuse_unauthorized(request: Request) -> Response:
    """A browser cannot send a bearer token by itself, so it gets the page, which asks for one."""
    text = "send the header `Authorization: Bearer TOKEN`; `fanout token` prints the token"
    response = refusal(HTTPStatus.UNAUTHORIZED, text)
    if request.path != b"/":
        return response
    page = streams_page([])
    return dataclasses.replace(
        page, status=response.status, headers=page.headers + response.headers
    )


class Metrics(Collector):
    def __init__(self, server: Server) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        journal = self._server.journal
        now, streams = journal.now(), gather_streams(self._server)
        yield GaugeMetricFamily("fanout_viewers", "Viewers on all workers.", now.viewers)
        yield GaugeMetricFamily("fanout_streams", "Streams that have a publisher.", now.streams)
        yield CounterMetricFamily("fanout_sent_bytes", "Sent to viewers.", journal.bytes_sent)
        yield CounterMetricFamily("fanout_skips", "Skips by slow viewers.", journal.skips)
        yield CounterMetricFamily("fanout_crashes", "Actor crashes.", journal.crash_count)
        found = {diagnosis.trouble for diagnosis in now.diagnoses}
        troubles = {trouble: trouble in found for trouble in get_args(Trouble)}
        yield _gauges("trouble", "1 while the console would name it.", "kind", troubles)
        workers = [process for process in now.processes if process.worker is not None]
        for name, (text, field, scale) in WORKER_GAUGES.items():
            values = {str(worker.worker): getattr(worker, field) * scale for worker in workers}
            yield _gauges(name, text, "worker", values)
        on_air = [row for row in streams if row.on_air]  # viewers can make up any other name
        for name, (text, field) in STREAM_GAUGES.items():
            yield _gauges(name, text, "stream", {row.name: getattr(row, field) for row in on_air})
        relays = GaugeMetricFamily(
            "fanout_relays", "Sources, origins and targets.", labels=["role", "peer", "state"]
        )
        found_relays = (relay for row in streams for relay in row.relays)
        for labels, count in Counter((r.role, r.peer, r.state) for r in found_relays).items():
            relays.add_metric(labels, count)
        yield relays


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"fanout_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
