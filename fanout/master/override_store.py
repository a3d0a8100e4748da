"""Keeps the operator's overrides in `state_dir`, and sends each change to the workers."""

import contextlib
from collections.abc import Callable, Collection
from time import monotonic

from gevent.lock import Semaphore

from actors import ASK_ERRORS, named
from fanout.context.overrides import Overrides
from fanout.errors import UserError
from fanout.recording.messages import Choices
from fanout.settings import Settings
from fanout.state_file import StateFile, get_state_directory
from fanout.threads import off_loop

SEND_TIMEOUT = 0.5


class OverrideStore:
    def __init__(self, settings: Settings) -> None:
        path = get_state_directory(settings) / "overrides.json"
        self._file = StateFile(path, Overrides, lambda: Overrides(1), is_secret=False)
        self._write_lock = Semaphore()
        self.current = Overrides(1)

    def load_file(self) -> None:
        """Only before the server runs, since this blocks. Raises UserError."""
        self.current = self._file.read() or self.current
        self.current.blocks.remove_expired()

    def apply_change(self, modify: Callable[[Overrides], object], nodes: Collection[int]) -> None:
        """Raises UserError if the change is in force, but could not be stored.

        `modify` is applied to the file's own content, which another server may have changed.
        """

        def modify_and_prune(overrides: Overrides) -> None:
            modify(overrides)
            overrides.blocks.remove_expired()

        with self._write_lock:
            modify_and_prune(self.current)
            self.send_to_workers(nodes, SEND_TIMEOUT)
            try:
                off_loop(self._file.update, modify_and_prune)
            except UserError as error:
                raise UserError(f"the change is in force only until a restart: {error}") from None

    def send_to_workers(self, nodes: Collection[int], timeout: float = 0) -> None:
        """Waits up to `timeout` seconds until they have applied the overrides."""
        messages = {"doorman": self.current.blocks, "archivist": Choices(self.current.recording)}
        futures = [
            named(name, node).ask(message, block=False)
            for node in nodes
            for name, message in messages.items()
        ]
        deadline = monotonic() + timeout
        for future in futures if timeout else ():
            with contextlib.suppress(*ASK_ERRORS):
                future.get(timeout=max(0, deadline - monotonic()))
