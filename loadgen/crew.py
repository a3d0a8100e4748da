"""The child processes of a run."""

import contextlib
import subprocess
import sys
from typing import IO, cast

import msgspec

from fanout.errors import UserError
from loadgen.loop import ASK, ASK_LAST
from loadgen.messages import Job, Sample


class Crew(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._children: list[subprocess.Popen[bytes]] = []

    def hire(self, jobs: list[Job]) -> None:
        """Returns once all are at work."""
        command, pipe = [sys.executable, "-P", "-m", "loadgen.child"], subprocess.PIPE
        new = []
        for _ in jobs:
            # In a group of its own, so that Ctrl-C cannot end it while it starts.
            new.append(child := subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0))
            self.callback(child.communicate)
            self.callback(child.kill)
        for child, job in zip(new, jobs, strict=True):
            _tell(child, msgspec.json.encode(job) + b"\n")
        for child in new:
            _listen(child)
        self._children[:0] = new  # so that viewers are asked, and end, before their publisher

    def ask(self, is_last: bool = False) -> list[Sample]:
        samples = []
        for child in self._children:
            _tell(child, ASK_LAST if is_last else ASK)
            samples.append(msgspec.json.decode(_listen(child), type=Sample))
        return samples


def _tell(child: subprocess.Popen[bytes], data: bytes) -> None:
    pipe = cast(IO[bytes], child.stdin)
    with contextlib.suppress(BrokenPipeError):  # listening tells why
        pipe.write(data)
        pipe.flush()


def _listen(child: subprocess.Popen[bytes]) -> bytes:
    if not (line := cast(IO[bytes], child.stdout).readline()):
        raise UserError(f"a loadgen process ended with status {child.wait()}")
    return line
