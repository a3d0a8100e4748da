"""How long each command takes, from the shell's point of view."""

import subprocess
import time
from statistics import median

from loadgen.bench import figures
from loadgen.launch import FANOUT, running

ROUNDS = 7
COMMANDS = (
    "top",
    "streams",
    "inspect live/demo",
    "key live/show",
    "reload",
    "drain --undo",
    "upgrade",
)


def measure(scale: float) -> str:
    times: dict[str, list[float]] = {name: [] for name in ("serve", "--help", *COMMANDS)}
    for _ in range(max(1, round(ROUNDS * scale))):
        began = time.monotonic()
        with running(FANOUT.with_flags("--workers", "2", "--demo")) as server:
            times["serve"].append(time.monotonic() - began)
            while "is on air" not in server.log:
                time.sleep(0.05)
            for name in ("--help", *COMMANDS):
                control = ["--control", str(server.folder / "control")] * (name in COMMANDS)
                began = time.monotonic()
                command = [FANOUT.command[0], *name.split(), *control]
                subprocess.run(command, check=True, capture_output=True)
                times[name].append(time.monotonic() - began)
    rows = [(f"`fanout {name}`", f"{1000 * median(each):,.0f}") for name, each in times.items()]
    return figures.markdown(("command", "ms"), rows)
