"""The master's part in recording: it remembers the operator's choices, and ends the files."""

import contextlib
import os
from pathlib import Path
from time import monotonic

from actors import ASK_ERRORS, named
from fanout.context.overrides import Overrides
from fanout.errors import PeerError, UserError
from fanout.feed.name import parse_name
from fanout.master.gathering import gather_streams
from fanout.master.server import Server
from fanout.recording.files import FOLDER_MODE
from fanout.recording.messages import Close

CLOSE_TIMEOUT = 3.0


def check_folder(root: str) -> None:
    """Blocks on the disk. Raises UserError."""
    try:
        Path(root).mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UserError(f"cannot record to {root}: {cause}") from None
    if not os.access(root, os.R_OK | os.W_OK | os.X_OK):
        raise UserError(f"cannot record to {root}: this user may not write there")


def override_recording(server: Server, name: str, is_on: bool | None) -> str:
    """With `is_on` None, `record_streams` decides again. Says what was done. Raises UserError."""
    if is_on and not server.settings.record:
        raise UserError("there is no folder for recordings: set `record`, as in --record DIR")
    try:
        name = parse_name(name)[0]
    except PeerError as error:
        raise UserError(str(error)) from None
    if "*" in name:
        raise UserError("this takes one stream's name: patterns go in `record_streams`")

    def set_override(overrides: Overrides) -> None:
        overrides.recording.pop(name, None)
        if is_on is not None:
            overrides.recording[name] = is_on

    if is_on is None:
        result = f"{name} is recorded if `record_streams` selects it"
    elif is_on:
        result = f"{name} is recorded whenever it is on air"
    else:
        result = f"{name} is not recorded"
    server.overrides.apply_change(set_override, server.workers.values())
    is_unknown = is_on is False and all(row.name != name for row in gather_streams(server))
    return f"{result}{' (there is no such stream now)' * is_unknown}"


def stop_after_recordings(server: Server) -> None:
    """Workers stop in turn, and a recording may need two of them, so all end their files first."""
    if server.settings.record and not server.is_on_standby and server.handed_over is None:
        deadline, nodes = monotonic() + CLOSE_TIMEOUT + 0.5, server.workers.values()
        request = Close(CLOSE_TIMEOUT)
        for future in [named("archivist", node).ask(request, block=False) for node in nodes]:
            with contextlib.suppress(*ASK_ERRORS):
                future.get(timeout=max(0, deadline - monotonic()))
    server.stop()
