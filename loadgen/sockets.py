"""What the kernel knows about a local server's TCP connections."""

import contextlib
import re
import subprocess
from pathlib import Path

from fanout.errors import UserError

SOCKET_MEMORY = re.compile(r"skmem:\(r(\d+),rb\d+,t\d+,tb\d+,f(\d+),w(\d+),o(\d+)")


def descriptors(pid: int) -> list[str]:
    """What each one refers to."""
    found = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(str(path.readlink()))
    return found


def connections(pid: int) -> set[tuple[int, int]]:
    """The local and the remote port of each IPv4 connection that the process holds."""
    held = set(descriptors(pid))
    rows = map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:])
    return {
        (int(row[1][-4:], 16), int(row[2][-4:], 16)) for row in rows if f"socket:[{row[9]}]" in held
    }


def buffers_mb(port: int) -> float:
    """All that the kernel has charged to the connections that were accepted on this port."""
    command = ["ss", "--tcp", "--memory", "--numeric", "--no-header", f"sport = :{port}"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        raise UserError("socket buffers are read with `ss`, from iproute2") from None
    return sum(int(part) for parts in SOCKET_MEMORY.findall(listing) for part in parts) / (1 << 20)
