"""A worker's supervision tree."""

import contextlib
import gc
import os
from functools import partial
from typing import Any

import gevent.event

from actors import Adopt, Child, Link, RawSocket, Supervisor, Timeout, named, registry, wait_for_end
from actors.actor import set_id_source
from actors.ref import THIS_NODE, node_labels
from actors.source import Source
from actors.watchdog import Watchdog
from fanout import logs
from fanout.address import Address, host_of
from fanout.board import Board, Column
from fanout.connection.greeter import Greeter
from fanout.connection.reception import receive
from fanout.connection.state import Client, Greeting
from fanout.context.context import Context
from fanout.context.gate import BEAT_EVERY, Gate
from fanout.context.intake import Intake
from fanout.control.reports import MASTER
from fanout.delivery.writer import Writer
from fanout.feed.locator import Locator
from fanout.handlers.hooks import Hooks
from fanout.hls.usher import Usher
from fanout.inspection.probe import Probe
from fanout.inspection.stuck import answer_when_stuck
from fanout.listener import Listener
from fanout.process import close_on_exec, follow_master
from fanout.public.connection import serve_public
from fanout.recording.archive import Archive
from fanout.relay.opener import Opener
from fanout.upgrade.porter import Porter
from fanout.worker.archivist import Archivist
from fanout.worker.boot import Enlist, NotReady, Orders, Ready
from fanout.worker.doorman import Doorman
from fanout.worker.feeds import make_feed
from fanout.worker.heir import Heir
from fanout.worker.loader import Enrol, Loader

RETRY_AFTER = 1.0
MAX_RESTARTS = 20
FAREWELL_TIMEOUT = 1.0


def run(number: int, stuck_fd: int, board_fd: int) -> int:
    master = follow_master()
    close_on_exec(stuck_fd, board_fd)
    board = Board.open_existing(board_fd)
    set_id_source(board.generate_actor_ids(number))
    node_labels.update({master: MASTER, THIS_NODE: str(number)})
    answer_when_stuck(stuck_fd)
    logs.forward_to(master)
    link = Link.start(master, RawSocket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # or a handler's subprocess would inherit the link
    foreman = named(f"worker {number}", master)
    orders: Orders = foreman.ask(Enlist())
    settings = orders.settings
    watchdog = Watchdog(settings.handler_compute_limit / 1000, settings.handler_timeout)
    gate = Gate(settings, board, number)
    os.close(board_fd)
    gate.beat()
    heart: Any = gevent.get_hub().loop.timer(BEAT_EVERY, BEAT_EVERY)
    heart.start(gate.beat)
    archive = Archive(settings, orders.overrides.recording)
    context = Context(
        settings,
        master,
        Intake(settings),
        gate,
        orders.overrides.blocks,
        watchdog,
        Hooks(Source(), watchdog),
        archive,
        is_http_on_loopback=Address(*orders.http[0].getsockname()[:2]).is_loopback,
    )
    # Serving without the handlers would let in those whom they keep out.
    loading = Supervisor.start([Child(partial(Loader.start, context))], f"handlers {number}")
    while problem := named("reloader", master).ask(Enrol(named("loader")), timeout=None):
        foreman.tell(NotReady(problem))
        gevent.sleep(RETRY_AFTER)

    def greet(sock: RawSocket, address: str, is_proxied: bool = False) -> None:
        gate.check_connection(host_of(address))
        Greeter.start(context, Greeting(Client(sock, address, is_proxied=is_proxied)))

    answer = partial(serve_public, context)
    ports = {
        "rtmp": partial(receive, context, "rtmp", greet, partial(greet, is_proxied=True)),
        "http": partial(receive, context, "http", answer, partial(answer, is_proxied=True)),
    }
    listeners = [("rtmp", sock) for sock in orders.rtmp] + [("http", sock) for sock in orders.http]
    doors = [Child(partial(Listener.start, name, sock, ports[name])) for name, sock in listeners]
    doors.append(Child(partial(Opener.start, context)))

    children = (
        Child(partial(Probe.start, number, master, settings, context)),
        Child(partial(Locator.start, master, partial(make_feed, context))),
        Child(partial(Writer.start, context)),
        Child(partial(Usher.start, context, {})),
        Child(partial(Archivist.start, archive, sweeps=number == 0)),
        Child(partial(Doorman.start, context)),
        Child(partial(Porter.start, context)),
    )
    supervisor = Supervisor(children, f"worker {number}", max_restarts=MAX_RESTARTS)
    supervisor.register("supervisor")
    supervisor.launch()
    is_serving = gevent.event.Event()

    def open_doors() -> None:
        is_serving.set()
        supervisor.ref.tell(Adopt(doors))

    if orders.is_on_standby:
        Heir.start(context, ports, open_doors)
    else:
        open_doors()
    # A full collection visits every actor and holds up the video, so make it rare and short.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    gate.row[Column.NODE] = THIS_NODE
    foreman.tell(Ready())
    ended = wait_for_end(link, supervisor.ref, loading)
    if is_serving.is_set():  # otherwise its files and streams still belong to the old code
        archive.close(FAREWELL_TIMEOUT / 2)
        if context.hooks.functions.keys() & {"on_stream_stop", "on_viewer_stop"}:
            _stop_streams_and_viewers()
    gevent.idle()  # lets the last log events out
    return int(ended.crash is not None)


def _stop_streams_and_viewers() -> None:
    """Their last handlers get a moment to run."""
    refs = [actor.ref for actor in registry.actors.values() if actor.kind in ("stream", "viewer")]
    with contextlib.suppress(Timeout), gevent.Timeout(FAREWELL_TIMEOUT, Timeout()):
        for stopped in [ref.stop(block=False) for ref in refs]:
            stopped.get()
