import contextlib
import socket
import threading

import pytest

from tests.support.peers import Peer


@pytest.fixture
def configured(serve, write):
    """Starts a server on a config file, whose path it keeps as `config`."""

    def start(text, *flags, **options):
        config = write(text, "fanout.toml")
        server = serve("--config", config, *flags, **options)
        server.config = config
        return server

    return start


@pytest.fixture
def peer(tmp_path_factory):
    peers = []

    def start(name):
        peers.append(Peer(name, tmp_path_factory.mktemp("p")))
        return peers[-1]

    yield start
    for started in peers:
        started.stop()


@pytest.fixture
def bad_server():
    """Starts one that sends this to each client and then says no more. Returns its port."""
    sockets = []

    def accept(listener, answer):
        with contextlib.suppress(OSError):
            while True:
                sockets.append(listener.accept()[0])
                with contextlib.suppress(OSError):
                    sockets[-1].sendall(answer)

    def start(answer=b""):
        sockets.append(listener := socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, args=(listener, answer), daemon=True).start()
        return listener.getsockname()[1]

    yield start
    for sock in sockets:
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
        sock.close()
