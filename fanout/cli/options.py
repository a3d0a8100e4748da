"""Turns settings into command-line flags."""

from collections.abc import Callable
from typing import Any

import click
import msgspec

from fanout.config import OPTIONS, flag_of, load_settings, metavar_of
from fanout.control.client import Control
from fanout.errors import UserError

Command = Callable[..., None]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command's `**flags` one option for each of these settings, and `--config`."""

    def decorate(command: Command) -> Command:
        command = click.option("--config", metavar="FILE", help="A TOML file of settings.")(command)
        for name in reversed(names):
            command = _option(name)(command)
        return command

    return decorate


def connect(flags: dict[str, Any]) -> Control:
    """For a command that has the `control` setting."""
    return Control.find(load_settings(given(flags)).control)


def refuse_url(stream: str) -> None:
    if "://" in stream:
        raise UserError("give the stream's name, such as live/show, and not a URL")


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _joined(_context: object, _option: object, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


def _option(name: str) -> Callable[[Command], Command]:
    """Values stay text here, so that one converter checks flags, variables and the file."""
    field, flag = OPTIONS[name], flag_of(name)
    description = field.type.__metadata__[0].description
    if field.type.__origin__ is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=description)
    if metavar_of(name).endswith(",..."):
        return click.option(
            flag, metavar=metavar_of(name), help=description, multiple=True, callback=_joined
        )
    if field.default not in (msgspec.NODEFAULT, ""):
        description += f" Default: {field.default}."
    return click.option(flag, metavar=metavar_of(name), help=description)
