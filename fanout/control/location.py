"""Where control sockets live when nobody says otherwise."""

import os
import stat
import tempfile
from pathlib import Path

from fanout.address import Address
from fanout.errors import UserError


def runtime_folder() -> Path:
    """Not XDG_RUNTIME_DIR, which differs between a service, sudo and a login of one user."""
    folder = Path(tempfile.gettempdir(), f"fanout-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise UserError(f"{folder} is not a private folder of yours: remove it, or use --control")
    return folder


def default_path(rtmp: Address) -> str:
    return str(runtime_folder() / f"{rtmp.host}-{rtmp.port}.sock")
