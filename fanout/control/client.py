"""The asking end of the control socket."""

import socket
from pathlib import Path
from typing import Self

import msgspec

from fanout.control.location import runtime_folder
from fanout.control.requests import Answer, Request
from fanout.errors import UserError

TIMEOUT = 15.0


class NoServerError(UserError):
    pass


class Control:
    def __init__(self, path: str) -> None:
        self.path = path
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(TIMEOUT)
        try:
            self._socket.connect(path)
        except OSError as error:
            self._socket.close()
            if isinstance(error, FileNotFoundError | ConnectionRefusedError):
                raise NoServerError(
                    f"no server is running at {path}: start one with `fanout serve`"
                ) from None
            raise UserError(f"cannot open {path}: {error.strerror or error}") from None
        self._lines = self._socket.makefile("rb")

    @classmethod
    def find(cls, path: str = "") -> Self:
        """The server at `path`, or else this user's only one."""
        if path:
            return cls(path)
        if not (running := list_control_paths()):
            raise NoServerError("no server is running: start one with `fanout serve`")
        if len(running) > 1:
            raise UserError(f"several servers are running: pass --control {' or '.join(running)}")
        return cls(running[0])

    def ask[T](self, request: Request, answer_type: type[T], takes: float = 0) -> T:
        """`takes` is how long the server is meant to work on it."""
        try:
            self._socket.settimeout(TIMEOUT + takes)
            self._socket.sendall(msgspec.json.encode(request) + b"\n")
            line = self._lines.readline()
        except OSError as error:
            raise NoServerError(f"the server did not answer: {error.strerror or error}") from None
        if not line.endswith(b"\n"):
            raise NoServerError("the server has stopped")
        answer = msgspec.json.decode(line, type=Answer)
        if answer.error is not None:
            raise UserError(answer.error)
        return msgspec.json.decode(answer.value, type=answer_type)

    def close(self) -> None:
        self._lines.close()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def list_control_paths() -> list[str]:
    """Those of this user's running servers that have the default control socket."""
    return [str(path) for path in sorted(runtime_folder().glob("*.sock")) if is_served(path)]


def is_served(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
