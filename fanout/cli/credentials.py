"""The commands that print and rotate secrets, through the running server if there is one."""

import contextlib
import os
import sys
from typing import Any

import click

from fanout.address import Address
from fanout.api_token import ApiToken
from fanout.cli.options import given, refuse_url, with_settings
from fanout.config import load_settings, resolve_config_file
from fanout.control.client import Control, NoServerError, list_control_paths
from fanout.control.reports import Identity, PublishTo
from fanout.control.requests import Identify, Key, Token
from fanout.errors import PeerError, UserError
from fanout.feed.name import parse_name
from fanout.keys import Keys
from fanout.settings import Settings
from fanout.state_file import get_state_directory
from fanout.text import printable


@click.command(epilog="STREAM is a name such as live/show.")
@click.argument("stream")
@click.option("--rotate", is_flag=True, help="Replace the key, and close its publisher.")
@with_settings("control", "rtmp", "state_dir")
def key(stream: str, rotate: bool, **flags: Any) -> None:
    """Print what goes into OBS's Server and Stream Key fields."""
    flags = given(flags)
    settings = load_settings(flags)
    refuse_url(stream)
    try:
        name = parse_name(stream)[0]
    except PeerError as error:
        raise UserError(str(error)) from None
    keys, address = Keys(settings), str(Address.parse(settings.rtmp).for_clients())
    if control := _find_server(flags, settings):
        with control:
            target = control.ask(Key(name, rotate), PublishTo)
    else:
        if rotate:
            keys.check_rotatable(name)
        _check_offline_use(flags, settings, rotate)
        if rotate:
            keys.rotate_key(name)
        target = PublishTo(address, keys.get_key(name))
    app, _, name = name.rpartition("/")
    path, name = (f"/{app}", name) if app else (f"/{name}", "")
    print(printable(f"Server:     rtmp://{address if 'rtmp' in flags else target.address}{path}"))
    print(printable(f"Stream Key: {name}?key={target.key}"))


@click.command
@click.option("--rotate", is_flag=True, help="Replace the token first.")
@with_settings("control", "state_dir")
def token(rotate: bool, **flags: Any) -> None:
    """Print the bearer token of the admin listener."""
    flags = given(flags)
    settings = load_settings(flags)
    if control := _find_server(flags, settings):
        with control:
            print(control.ask(Token(rotate), str))
        return
    api_token = ApiToken(settings)
    _check_offline_use(flags, settings, rotate)
    if rotate:
        api_token.rotate_token()
    print(api_token.load_token())


def _find_server(flags: dict[str, Any], settings: Settings) -> Control | None:
    """The running server that the flags describe. It may have other settings than they give."""
    if "control" in flags or not flags:
        try:
            return Control.find(settings.control)
        except NoServerError:
            if settings.control:
                raise
            return None
    identities = {}
    for path in [settings.control] if settings.control else list_control_paths():
        with contextlib.suppress(NoServerError), Control(path) as control:
            identities[path] = control.ask(Identify(), Identity)
    state_dir = os.path.realpath(get_state_directory(settings))
    config_file = resolve_config_file(flags)
    if "state_dir" in flags:
        paths = [path for path, one in identities.items() if one.state_dir == state_dir]
    elif settings.control:
        paths = list(identities)
    elif "rtmp" in flags:
        paths = [path for path, one in identities.items() if one.rtmp == settings.rtmp]
    else:
        paths = [path for path, one in identities.items() if one.config_file == config_file] or [
            path
            for path, one in identities.items()
            if (one.config_file, one.rtmp) == ("", settings.rtmp)
        ]
    if len({identities[path].state_dir for path in paths}) > 1:
        raise UserError(f"several servers match: pass --control {' or '.join(paths)}")
    return Control(paths[0]) if paths else None


def _check_offline_use(flags: dict[str, Any], settings: Settings, rotate: bool) -> None:
    """A server that was not found may have another `state_dir` than `settings` give."""
    if "state_dir" in flags:
        return
    if rotate:
        raise UserError(
            "found no running server, so nothing was rotated: pass its --control, "
            "or the --state-dir of a stopped one"
        )
    note = f"fanout: found no server, so this is by {get_state_directory(settings)}"
    print(printable(note), file=sys.stderr)
