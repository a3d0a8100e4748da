"""Starts a server on free loopback ports, and ends it with all its processes."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NamedTuple

from fanout.errors import UserError
from loadgen.target import Target

START_TIMEOUT = 20


class Server(NamedTuple):
    """In the command and the config, $port, $http_port, $folder and $config are filled in."""

    command: tuple[str, ...]
    config: str = ""
    config_name: str = "config.yml"
    needs: Path | None = None
    playlist: str = ".m3u8"
    """What follows a stream's name in its HLS URL."""
    greeting: str = ""
    """What it prints once it is ready, if listening does not show that."""

    @property
    def is_installed(self) -> bool:
        has_module = self.needs is None or self.needs.exists()
        return has_module and shutil.which(self.command[0]) is not None

    def with_flags(self, *flags: str) -> Server:
        return self._replace(command=(*self.command, *flags))


FANOUT = Server(
    (
        str(Path(sys.executable).with_name("fanout")),
        *("serve", "--rtmp", "127.0.0.1:$port", "--http", "127.0.0.1:$http_port"),
        *("--control", "$folder/control", "--state-dir", "$folder"),
    ),
    greeting="/healthz",
)


class Running(NamedTuple):
    server: Server
    pid: int
    port: int
    http_port: int
    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / self.server.config_name

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def target(self, name: str, protocol: str = "rtmp") -> Target:
        if protocol == "rtmp":
            return Target.parse(f"rtmp://127.0.0.1:{self.port}/live/{name}").resolved()
        suffix = self.server.playlist if protocol == "hls" else f".{protocol}"
        return Target.parse(f"http://127.0.0.1:{self.http_port}/live/{name}{suffix}").resolved()


@contextlib.contextmanager
def running(server: Server, cores: set[int] | None = None) -> Iterator[Running]:
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        port, http_port = one.getsockname()[1], two.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w") as log:
        config = Path(folder) / server.config_name
        values = {"port": port, "http_port": http_port, "folder": folder, "config": config}
        config.write_text(Template(server.config).substitute(values))
        command = [Template(word).safe_substitute(values) for word in server.command]
        allowed = ",".join(map(str, cores or os.sched_getaffinity(0)))
        # The server must not outlive a run that is killed.
        command = ["setpriv", "--pdeathsig", "KILL", "taskset", "-c", allowed, *command]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, process_group=0)
        found = Running(server, process.pid, port, http_port, Path(folder))
        try:
            deadline = time.monotonic() + START_TIMEOUT
            while server.greeting not in found.log or not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise UserError(f"it did not start: {found.log.strip()[-200:]}")
                time.sleep(0.05)
            yield found
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
