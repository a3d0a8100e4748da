"""The settings and handlers that are running, and the versions before them."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from actors import Ref
from actors.source import LoadError, Source, read_source
from fanout.config import config_file, load_settings
from fanout.errors import UserError
from fanout.handlers.overrides import HookOverrides
from fanout.settings import Settings

KEPT_VERSIONS = 10


@dataclass
class Releases:
    """What the Reloader knows. It outlives the actor, so that a restart loses nothing."""

    source: Source
    newest_version: int
    earlier: deque[Source] = field(default_factory=lambda: deque(maxlen=KEPT_VERSIONS))
    probation_ends: float = 0.0
    overrides: HookOverrides = field(default_factory=HookOverrides)
    loaders: set[Ref] = field(default_factory=set)
    hooks: set[str] = field(default_factory=set)

    def find_previous_source(self) -> Source:
        """The newest earlier version whose code differs from the running one, or an empty one."""
        others = (one for one in reversed(self.earlier) if one.modules != self.source.modules)
        return next(others, Source())


def read_release(flags: dict[str, Any], version: int, files: set[Path]) -> tuple[Settings, Source]:
    """Raises UserError. `files` gets every path that was looked at."""
    if file := config_file(flags):
        files.add(file)
    settings = load_settings(flags)
    try:
        handlers = settings.handlers
        return settings, read_source(
            Path(handlers), version, files, "fanout"
        ) if handlers else Source()
    except LoadError as error:
        raise UserError(str(error)) from None
