"""Replaces single hooks of a new version that fails, and never widens access in doing so."""

import logging
from collections.abc import Callable
from typing import Any, Literal, NoReturn

from msgspec import Struct, field

from actors.source import LoadError, Source
from fanout.handlers.api import Reject
from fanout.handlers.hooks import Hooks

log = logging.getLogger("fanout")
HookAction = Literal["kept", "disabled", "rolled back"]


class HookOverrides(Struct):
    """The automatic action taken for each failing hook of the running version."""

    actions: dict[str, HookAction] = {}
    previous: Source = field(default_factory=Source)
    """The version that supplies the hooks which are rolled back."""


def apply_overrides(hooks: Hooks, overrides: HookOverrides) -> None:
    """Changes `hooks` in place, so its other hooks keep their module variables."""
    for hook, action in overrides.actions.items():
        if action == "disabled" and hook in ("on_play", "on_publish"):
            hooks.set_function(hook, _reject_request)
        elif action == "disabled":
            hooks.set_function(hook, _do_nothing)
        elif action == "rolled back":
            hooks.set_function(hook, _load_previous_function(hooks, overrides.previous, hook))


def _load_previous_function(hooks: Hooks, source: Source, hook: str) -> Callable[..., Any]:
    if hooks.previous is None:
        try:
            hooks.previous = Hooks(source, hooks.watchdog)
        except LoadError as error:
            log.error("%s is skipped, as version %d does not load: %s", hook, source.version, error)
            return _do_nothing
    return hooks.previous.functions.get(hook, _do_nothing)


def _do_nothing(*_: object) -> None:
    """As `on_frame`, it drops the frame."""


def _reject_request(_: object) -> NoReturn:
    raise Reject("the server could not check this request")
