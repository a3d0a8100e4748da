"""Verifies publish keys, so that no worker holds the secret, and closes revoked publishers."""

import logging

from actors import Actor, Down, Ref, handles
from fanout.connection.state import Credential, WatchCredential
from fanout.errors import UserError
from fanout.feed.messages import Dismiss
from fanout.keys import KeyFileContent, Keys
from fanout.settings import Settings
from fanout.threads import off_loop

log = logging.getLogger("fanout")
RECHECK_INTERVAL = 1.0
"""Another server or command may rotate a key in the same file, so it is polled."""


class RecheckKeys:
    pass


class Keeper(Actor):
    kind = "keeper"
    mailbox_limit = 100_000

    def __init__(self, keys: Keys, settings: Settings, publishers: dict[Ref, Credential]) -> None:
        """`publishers` outlives the actor, so that a restart loses nothing."""
        super().__init__()
        self.register("keeper")
        self._keys, self._settings, self._credentials = keys, settings, publishers
        self._unchecked = set(publishers)
        self._checked_secrets: object = None
        self._timer = self.after(RECHECK_INTERVAL, RecheckKeys())
        for publisher in publishers:
            self.monitor(publisher)

    def on_down(self, down: Down) -> None:
        del self._credentials[down.ref]
        self._unchecked.discard(down.ref)

    @handles(Credential)
    def _verify_credential(self, credential: Credential) -> bool:
        try:
            content = self._read_key_file() if credential.name not in self._settings.keys else None
        except UserError as error:
            log.error("%s", error)
            return False
        is_valid = self._keys.verify_key(credential.name, credential.key, content)
        if is_valid is None:
            path = self._keys.file.path
            log.warning("there is no %s, so only the config's keys are valid", path)
        return bool(is_valid)

    @handles(WatchCredential)
    def _watch_credential(self, request: WatchCredential) -> None:
        """Its key may have been revoked since it was verified, so it is checked once more."""
        self._credentials[request.publisher] = request.credential
        self._unchecked.add(request.publisher)
        self.monitor(request.publisher)
        self._timer.arm()

    @handles(RecheckKeys)
    def _close_revoked_publishers(self, _: RecheckKeys) -> None:
        if not self._credentials:
            return
        try:
            content = self._read_key_file()
        except UserError:
            content = None  # an unreadable file revokes nothing
        if (secrets := (content, self._settings.keys)) != self._checked_secrets:
            self._checked_secrets, self._unchecked = secrets, set(self._credentials)
        while self._unchecked:
            credential = self._credentials[publisher := self._unchecked.pop()]
            if self._keys.verify_key(credential.name, credential.key, content) is False:
                publisher.tell(Dismiss("its key has been revoked"))
                self._checked_secrets = None  # again, in case its mailbox was full
        self._timer.arm()

    def _read_key_file(self) -> KeyFileContent | None:
        content: KeyFileContent | None = off_loop(self._keys.file.read)
        return content
