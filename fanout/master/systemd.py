"""Tells systemd that a `Type=notify` service has started."""

import logging
import os
import socket

log = logging.getLogger("fanout")


def notify_ready() -> None:
    if not (path := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(b"READY=1", "\0" + path[1:] if path.startswith("@") else path)
    except OSError as error:
        log.warning("cannot send READY=1 to NOTIFY_SOCKET %s: %s", path, error.strerror)
