"""The admin listener's bearer token: the setting `api_token`, or else a stored random one."""

import secrets
from time import monotonic
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fanout.errors import UserError
from fanout.settings import Settings
from fanout.state_file import StateFile, get_state_directory

CACHE_DURATION = 1.0
"""Another server or command may rotate the token in the same file."""


class TokenFileContent(Struct):
    version: Literal[1]
    token: Annotated[str, Meta(min_length=32)]


class ApiToken:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._stored_token = settings, ""
        self._cache_expiry = 0.0
        self.file = StateFile(
            get_state_directory(settings) / "api_token.json",
            TokenFileContent,
            lambda: TokenFileContent(1, secrets.token_hex(32)),
            is_secret=True,
        )

    def get_cached_token(self) -> str:
        """Empty if `load_token` is needed. It never blocks."""
        is_fresh = monotonic() < self._cache_expiry
        return self._settings.api_token or (self._stored_token if is_fresh else "")

    def load_token(self) -> str:
        """Creates the file if necessary. Raises UserError."""
        if not self._settings.api_token:
            self._stored_token = self.file.read_or_create().token
            self._cache_expiry = monotonic() + CACHE_DURATION
        return self._settings.api_token or self._stored_token

    def rotate_token(self) -> None:
        def replace_token(content: TokenFileContent) -> None:
            content.token = secrets.token_hex(32)

        if self._settings.api_token:
            raise UserError("the setting api_token sets the token: change it there")
        self._stored_token = self.file.update(replace_token).token
