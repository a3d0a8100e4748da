"""Publish keys. Each is derived from one stored secret, unless the config sets it."""

import hmac
import secrets
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fanout.errors import UserError
from fanout.settings import Settings
from fanout.state_file import StateFile, get_state_directory

KEY_LENGTH = 32


class KeyFileContent(Struct):
    version: Literal[1]
    secret: Annotated[str, Meta(min_length=32)]
    rotations: dict[str, int]


class Keys:
    """Reads the file at each use, so a rotation holds at once in every process."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.file = StateFile(
            get_state_directory(settings) / "keys.json",
            KeyFileContent,
            lambda: KeyFileContent(1, secrets.token_hex(32), {}),
            is_secret=True,
        )

    def get_key(self, name: str) -> str:
        """Creates the file if necessary. Raises UserError."""
        return self._settings.keys.get(name) or _derive_key(self.file.read_or_create(), name)

    def verify_key(self, name: str, key: str, content: KeyFileContent | None) -> bool | None:
        """None if that depends on the file, and `content` is None."""
        expected = self._settings.keys.get(name) or (content and _derive_key(content, name))
        return hmac.compare_digest(expected.encode(), key.encode()) if expected else None

    def check_rotatable(self, name: str) -> None:
        if name in self._settings.keys:
            raise UserError(f"the config file sets the key of {name}: change it there")

    def rotate_key(self, name: str) -> None:
        def increment_rotation(content: KeyFileContent) -> None:
            content.rotations[name] = content.rotations.get(name, 0) + 1

        self.check_rotatable(name)
        self.file.update(increment_rotation)


def _derive_key(content: KeyFileContent, name: str) -> str:
    subject = f"{content.rotations.get(name, 0)} {name}".encode()
    return hmac.new(content.secret.encode(), subject, "sha256").hexdigest()[:KEY_LENGTH]
