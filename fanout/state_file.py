"""A versioned JSON file in `state_dir`, which several servers and commands may share."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from fanout.errors import UserError
from fanout.settings import Settings


def get_state_directory(settings: Settings) -> Path:
    if settings.state_dir:  # first, since a container's user may have no home
        return Path(settings.state_dir)
    default_home = os.path.expanduser("~/.local/state")  # noqa: PTH111  # Path's own can raise
    return Path(os.environ.get("XDG_STATE_HOME") or default_home, "fanout")


class StateFile[T: Struct]:
    """Its methods block on the disk, and raise UserError."""

    def __init__(
        self, path: Path, content_type: type[T], make_default: Callable[[], T], is_secret: bool
    ) -> None:
        """A file that `is_secret` is never created again once it has been read."""
        self.path, self._content_type, self._make_default = path, content_type, make_default
        self._is_secret, self._is_required = is_secret, False

    def read(self) -> T | None:
        """None if the file does not exist."""
        try:
            content = msgspec.json.decode(self.path.read_bytes(), type=self._content_type)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from None
        except msgspec.DecodeError as error:
            raise UserError(f"{self.path} is damaged or from a newer Fanout: {error}") from None
        self._is_required = self._is_secret
        return content

    def read_or_create(self) -> T:
        return self.read() or self.update(lambda _: None)

    def update(self, modify: Callable[[T], object]) -> T:
        """Read the content, call `modify` on it and write it, under a lock. Returns the content."""
        self.check_exists()
        with self._lock_directory() as directory_fd:
            modify(content := self.read() or self._make_default())
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete_on_close=False) as file:
                # After a command run as root, the server's user must still be able to read it.
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), os.fstat(directory_fd).st_uid, -1)
                file.write(msgspec.json.encode(content))
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(self.path)
            os.fsync(directory_fd)
        self._is_required = self._is_secret
        return content

    def check_exists(self) -> None:
        """A new secret must not replace one that has only been moved."""
        if self._is_required and self.read() is None:
            raise UserError(f"{self.path} is missing: restore it, or restart to create a new one")

    @contextlib.contextmanager
    def _lock_directory(self) -> Iterator[int]:
        directory = self.path.parent
        try:
            new_directories = [
                path for path in (directory, *directory.parents) if not path.exists()
            ]
            directory.mkdir(0o700, parents=True, exist_ok=True)
            for path in new_directories:
                with _open_directory(path.parent) as fd:
                    os.fsync(fd)
            with _open_directory(directory) as fd:
                fcntl.flock(fd, fcntl.LOCK_EX)
                try:
                    yield fd
                finally:
                    fcntl.flock(fd, fcntl.LOCK_UN)  # gevent may defer the close
        except OSError as error:
            raise UserError(f"cannot write {self.path}: {error.strerror}") from None


@contextlib.contextmanager
def _open_directory(path: Path) -> Iterator[int]:
    fd = os.open(path, os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)
