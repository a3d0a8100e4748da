"""Starts the server, and stops it."""

import contextlib
import itertools
import logging
import resource
import shlex
import signal
import socket
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gevent

from actors import Adopt, Child, RawSocket, Supervisor, named, wait_for_end
from actors.actor import set_id_source
from actors.ref import THIS_NODE, node_labels
from fanout import logs
from fanout.board import Board
from fanout.config import resolve_config_file
from fanout.control.location import default_path
from fanout.control.reports import MASTER, Version
from fanout.control.requests import Reload
from fanout.errors import UserError
from fanout.feed.directory import Directory
from fanout.inspection.probe import Probe
from fanout.master.control_server import serve_control
from fanout.master.control_socket import open_control_socket
from fanout.master.demo_process import DEMO_STREAM, DemoProcess
from fanout.master.foreman import Foreman
from fanout.master.keeper import Keeper
from fanout.master.log_output import LogOutput
from fanout.master.observer import Observer
from fanout.master.ports import Port
from fanout.master.recordings import check_folder, stop_after_recordings
from fanout.master.releases import Releases, read_release
from fanout.master.reloader import Reloader
from fanout.master.scribe import Scribe
from fanout.master.server import Server
from fanout.master.systemd import notify_ready
from fanout.master.taking import server_from, take_over
from fanout.master.watcher import Watcher, stamps_of
from fanout.process import close_on_exec, die_with_parent
from fanout.text import counted, printable, without_queries
from fanout.upgrade.hatch import Hatch
from fanout.upgrade.state import Estate, Progress

log = logging.getLogger("fanout")


def run(flags: dict[str, Any], root_fd: int, hatch_fd: int | None = None) -> int:
    """With a hatch, it takes over from the master at the other end."""
    die_with_parent()
    close_on_exec(root_fd, *filter(None, [hatch_fd]))
    node_labels[THIS_NODE] = MASTER
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    root = socket.socket(fileno=root_fd)
    if hatch_fd is not None:
        return _succeed(root, Hatch(RawSocket(fileno=hatch_fd)))
    try:
        return _serve(flags, *_open(flags, root))
    except UserError as error:
        print(f"fanout: {printable(str(error))}", file=sys.stderr)
        return 1


def _open(flags: dict[str, Any], root: socket.socket) -> tuple[Server, Releases]:
    files: set[Path] = set()
    settings, source = read_release(flags, 1, files)
    rtmp = Port.open("rtmp", settings.rtmp, settings.workers)
    http = Port.open("http", settings.http, settings.workers)
    admin = Port.open("admin", settings.admin, 1) if settings.admin else None
    if settings.record:
        check_folder(settings.record)
    control = open_control_socket(settings.control or default_path(rtmp.address))
    board, config = Board.create(settings.workers), resolve_config_file(flags)
    set_id_source(itertools.count(board.get_last_actor_id()))
    server = Server(
        settings, rtmp, http, admin, control, root, board, config, files, stamps_of(files)
    )
    server.overrides.load_file()
    if server.needs_keys:
        server.keys.file.read_or_create()
    if server.needs_api_token:
        server.api_token.load_token()
    server.journal.versions.append(Version(source.version, time.time()))
    return server, Releases(source, source.version)


def _succeed(root: socket.socket, predecessor: Hatch) -> int:
    try:
        estate: Estate = predecessor.receive(Estate)
        return _serve(estate.flags, *server_from(estate, root), predecessor)
    except Exception as error:
        with contextlib.suppress(OSError):
            predecessor.send(Progress(str(error) if isinstance(error, UserError) else repr(error)))
        return 1


def _serve(
    flags: dict[str, Any], server: Server, releases: Releases, predecessor: Hatch | None = None
) -> int:
    settings = server.settings
    with LogOutput(settings.log_format) as output, _control_socket_removed(server):
        logs.write_to(output.write)
        children = [
            Child(partial(Scribe.start, output)),
            Child(partial(Directory.start, {})),
            Child(partial(Reloader.start, server, flags, releases)),
            Child(partial(Observer.start, server)),
            Child(partial(Probe.start, None, THIS_NODE, settings)),
            Child(partial(Keeper.start, server.keys, settings, {})),
            *(Child(partial(Foreman.start, server, n)) for n in range(settings.workers)),
        ]
        top = Supervisor(children, "master", max_restarts=5 + 2 * settings.workers)
        top.register("supervisor")
        supervisor, outward = top.launch().ref, Adopt(_outward_children(server))
        for number in (signal.SIGINT, signal.SIGTERM):
            gevent.signal_handler(number, stop_after_recordings, server)
        gevent.signal_handler(signal.SIGHUP, named("reloader").tell, Reload())
        ending: Any = gevent.spawn(wait_for_end, supervisor)
        if predecessor is None:
            supervisor.tell(outward)
            server.ready.rawlink(lambda _: _announce(server))
        elif gevent.wait([ending, server.ready], count=1) and not ending.ready():
            take_over(server, predecessor)
            predecessor.close()
            supervisor.tell(outward)
        down = ending.get()
    if server.failure:
        raise UserError(without_queries(server.failure))
    return int(down.crash is not None)


def _outward_children(server: Server) -> list[Child]:
    """Those that a server on standby must not have yet."""
    children = [Child(partial(serve_control, server))]
    if server.admin is not None:
        from fanout.master.admin import serve_admin  # slow to import, and rarely on

        children.append(Child(partial(serve_admin, server, server.admin.sockets[0])))
    if server.settings.watch:
        children.append(Child(partial(Watcher.start, server.files, server.stamps)))
    if server.settings.demo:
        children.append(Child(partial(DemoProcess.start, server)))
    return children


@contextlib.contextmanager
def _control_socket_removed(server: Server) -> Iterator[None]:
    try:
        yield
    finally:
        if not server.is_on_standby and server.handed_over is None:
            Path(server.control.path).unlink(missing_ok=True)


def _announce(server: Server) -> None:
    rtmp, workers = server.rtmp.address.for_clients(), server.settings.workers
    http = server.http.address.for_clients()
    admin, control = server.admin, server.settings.control and shlex.quote(server.settings.control)
    option = f" --control {control}" if control else ""
    key = "?key=KEY   (fanout key live/NAME prints it)" if server.needs_keys else ""
    lines = [
        f"Fanout is serving with {workers} worker{'s' * (workers > 1)}.",
        f"  Publish  rtmp://{rtmp}/live/NAME{key}",
        f"  Play     rtmp://{rtmp}/live/NAME",
        f"  Watch    http://{http}/live/NAME   (also .m3u8, .flv, .ts, .mp4)",
        *([f"  Demo     http://{http}/{DEMO_STREAM}"] if server.settings.demo else []),
        f"  Health   http://{http}/healthz",
        *([f"  Streams  http://{admin.address.for_clients()}/"] if admin else []),
        *([f"  Metrics  http://{admin.address.for_clients()}/metrics"] if admin else []),
        *([f"  Token    fanout token{option}"] if server.needs_api_token else []),
        f"  Console  fanout console{option}",
    ]
    print("\n".join(lines), flush=True)
    if count := len(server.overrides.current.list_rows()):
        log.info("%s in force: `fanout overrides` lists them", counted(count, "stored override"))
    notify_ready()
