"""Opens the socket on which the other `fanout` commands reach the master."""

import os
import socket
from pathlib import Path
from typing import NamedTuple

from actors import RawSocket
from fanout.control.client import is_served
from fanout.errors import UserError


class ControlSocket(NamedTuple):
    socket: RawSocket
    path: str


def open_control_socket(where: str) -> ControlSocket:
    """A listening socket that only its owner can open."""
    path, sock = Path(where), RawSocket(socket.AF_UNIX)
    try:
        if path.is_socket():
            if is_served(path):
                raise UserError(f"another server has the control socket {path}")
            path.unlink()
        elif path.exists():
            raise UserError(f"cannot put the control socket at {path}: a file is there")
        os.fchmod(sock.fileno(), 0o600)  # before binding, so that it is never open to others
        sock.bind(where)
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"cannot put the control socket at {path}: {cause}") from None
    sock.listen()
    sock.setblocking(False)
    return ControlSocket(sock, where)
