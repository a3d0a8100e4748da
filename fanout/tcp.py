"""The options of every TCP socket that carries media."""

import socket

from actors import RawSocket
from fanout import linux

UNSENT_LIMIT = 128 << 10
"""What the kernel may hold unsent for a viewer. Left alone, it hides megabytes from skipping."""
OPTIONS = (
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.IPPROTO_TCP, linux.TCP_NOTSENT_LOWAT, UNSENT_LIMIT),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
)


def tune(sock: RawSocket) -> None:
    """Accepted sockets inherit this from the listening one."""
    for option in OPTIONS:
        sock.setsockopt(*option)
