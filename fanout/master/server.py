"""What the master's actors know about the running server."""

import functools
import socket
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from gevent.event import Event

from actors import named
from fanout.api_token import ApiToken
from fanout.board import Board
from fanout.inspection.journal import Journal
from fanout.keys import Keys
from fanout.master.control_socket import ControlSocket
from fanout.master.override_store import OverrideStore
from fanout.master.ports import Port
from fanout.master.watcher import Stamps
from fanout.settings import Settings


@dataclass
class Server:
    settings: Settings
    rtmp: Port
    http: Port
    admin: Port | None
    control: ControlSocket
    root: socket.socket
    """To the main process."""
    board: Board
    config_file: str
    """Its real path, or "" if there is none."""
    files: set[Path]
    """Those that a reload reads."""
    stamps: Stamps
    """How they stood when they were last loaded by `--watch`, or at the start."""
    journal: Journal = field(default_factory=Journal)
    workers: dict[int, int] = field(default_factory=dict)
    """The process id of each worker that serves, by its number."""
    ready: Event = field(default_factory=Event)
    failure: str = ""
    """Why the workers could not start."""
    is_on_standby: bool = False
    """It is the new side of an upgrade, and the old one still serves."""
    taken_over_at: float = 0.0
    is_frozen: bool = False
    """It is the old side, and what it knows is being copied."""
    handed_over: ExitStack | None = None
    """It was the old side. This holds what keeps its workers standing still."""

    @property
    def ports(self) -> list[Port]:
        return [port for port in (self.rtmp, self.http, self.admin) if port is not None]

    def stop(self) -> None:
        named("supervisor").stop(block=False)

    @functools.cached_property
    def keys(self) -> Keys:
        return Keys(self.settings)

    @functools.cached_property
    def api_token(self) -> ApiToken:
        return ApiToken(self.settings)

    @functools.cached_property
    def overrides(self) -> OverrideStore:
        return OverrideStore(self.settings)

    @property
    def worker_settings(self) -> Settings:
        return msgspec.structs.replace(self.settings, keys={}, api_token="")

    @property
    def needs_keys(self) -> bool:
        is_local = all(port.address.is_loopback for port in self.ports)
        settings = self.settings
        is_exposed = not is_local or bool(settings.proxies or settings.caches)
        return settings.require_key or bool(settings.keys) or is_exposed

    @property
    def needs_api_token(self) -> bool:
        return self.admin is not None and not self.admin.address.is_loopback
