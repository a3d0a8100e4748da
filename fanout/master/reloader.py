"""Reloads the handlers and the settings on every worker, or on none, and runs upgrades."""

import contextlib
import logging
import os
import signal
import time
from typing import Any

import msgspec
from msgspec import Struct

from actors import ASK_ERRORS, Actor, Ref, handles
from actors.source import Source
from fanout.control.reports import Reloaded, Upgraded, Version
from fanout.control.requests import Reload, Rollback, Upgrade
from fanout.errors import UserError
from fanout.handlers.overrides import HookOverrides
from fanout.inspection.messages import Refusal
from fanout.master.handing import hand_over
from fanout.master.recordings import check_folder
from fanout.master.releases import Releases, read_release
from fanout.master.rollback_policy import choose_action, find_failing_hooks
from fanout.master.server import Server
from fanout.settings import NEED_RESTART, Settings
from fanout.threads import off_loop
from fanout.worker.loader import Abandon, Commit, DryRun, Enrol, Prepare

log = logging.getLogger("fanout")
PROBATION = 10.0
GATES = {"on_publish", "on_play"}
LOAD_MARGIN = 3.0
DRY_RUN_TIMEOUT = 25.0
"""For one worker to copy the state of all its streams and run `code_change` on the copies."""


class HandedOver:
    pass


class Review(Struct):
    """The running version has had errors, or its `hung_hook` has hung a worker."""

    hung_hook: str | None = None


class Reloader(Actor):
    """One thing at a time, so a worker that starts during a reload cannot miss it."""

    kind = "reloader"

    def __init__(self, server: Server, flags: dict[str, Any], releases: Releases) -> None:
        super().__init__()
        self.register("reloader")
        self._server, self._flags, self._releases = server, flags, releases

    @handles(Enrol)
    def _enrol(self, enrol: Enrol) -> str | None:
        try:
            request = Prepare(self._releases.source, self._releases.overrides)
            self._install({enrol.loader}, request, self._server.settings, rehearse=False)
        except UserError as error:
            return str(error)
        self._releases.loaders = {enrol.loader, *filter(Ref.is_alive, self._releases.loaders)}
        return None

    @handles(Reload)
    def _reload(self, _: Reload) -> Reloaded | Refusal:
        server = self._server
        if server.handed_over is not None:
            os.kill(os.getppid(), signal.SIGHUP)
            return Refusal("an upgrade came first, so the new code reloads: see the log")
        try:
            version = self._releases.newest_version + 1
            wanted, source = off_loop(read_release, self._flags, version, server.files)
            old = msgspec.structs.asdict(server.settings)
            changed = [name for name in old if getattr(wanted, name) != old[name]]
            settings = msgspec.structs.replace(wanted, **{name: old[name] for name in NEED_RESTART})
            if settings.record and "record" in changed:
                off_loop(check_folder, settings.record)
            request = Prepare(source, HookOverrides())
            warning = self._install(self._releases.loaders, request, settings, rehearse=True)
        except UserError as error:
            log.error("the reload changed nothing: %s", error)
            return Refusal(f"{error} (nothing was changed)")
        if self._releases.source.version:
            self._releases.earlier.append(self._releases.source)
        self._releases.newest_version = max(self._releases.newest_version, source.version)
        if source.modules != self._releases.source.modules or self._releases.overrides.actions:
            self._releases.probation_ends = time.monotonic() + PROBATION
        live = [name for name in changed if name not in NEED_RESTART]
        return self._announce(source, warning, live, [name for name in changed if name not in live])

    @handles(Rollback)
    def _roll_back(self, _: Rollback) -> Reloaded | Refusal:
        """Settings stay, since going back could bring a revoked key to life."""
        if not self._releases.earlier:
            return Refusal("there is no earlier version of the handlers")
        try:
            warning = self._install(
                self._releases.loaders,
                Prepare(self._releases.earlier[-1], HookOverrides()),
                self._server.settings,
                rehearse=False,
            )
        except UserError as error:
            log.error("the rollback changed nothing: %s", error)
            return Refusal(f"{error} (nothing was changed)")
        self._releases.probation_ends = 0.0
        note = f"v{self._releases.source.version} was rolled back{warning and f', so {warning}'}"
        return self._announce(self._releases.earlier.pop(), note, [], [])

    @handles(Upgrade)
    def _upgrade(self, request: Upgrade) -> Upgraded | Refusal:
        server = self._server
        if server.handed_over is not None:
            return Refusal("another upgrade has just ended: try again")
        try:
            workers = request.workers or server.settings.workers
            result = hand_over(server, self._flags, self._releases, workers)
        except UserError as error:
            log.error("the upgrade changed nothing: %s", error)
            return Refusal(f"{error} (the old code keeps serving)")
        log.info("%s", result)
        self.after(0.02, HandedOver())  # once the answer is out
        return result

    @handles(HandedOver)
    def _retire(self, _: HandedOver) -> None:
        self._server.stop()

    @handles(Review)
    def _review(self, review: Review) -> None:
        if time.monotonic() > self._releases.probation_ends:
            return
        actions = self._releases.overrides.actions
        if (hook := review.hung_hook) and actions.get(hook, "kept") == "kept":
            self._override_hook(hook, "hung a worker", has_hung=True)
        for hook, cause in find_failing_hooks(self._server.journal.versions[-1]).items():
            if hook not in actions:
                self._override_hook(hook, cause, has_hung=False)

    def _override_hook(self, hook: str, cause: str, has_hung: bool) -> None:
        """It waits for no worker, since others may be hung in the same hook."""
        overrides, versions = self._releases.overrides, self._server.journal.versions
        overrides.previous = self._releases.find_previous_source()
        overrides.actions[hook], outcome = choose_action(
            hook, has_hung, overrides.previous.version, self._releases.hooks
        )
        for loader in self._releases.loaders:
            loader.tell(overrides)
        note = f"{hook} of v{versions[-1].number} {cause} and {outcome}"
        log.warning("%s", note)
        notes = "; ".join(filter(None, (versions[-1].note, note)))
        versions[-1] = msgspec.structs.replace(versions[-1], note=notes)

    def _install(
        self, loaders: set[Ref], request: Prepare, settings: Settings, rehearse: bool
    ) -> str:
        """Returns a warning, if this takes away a hook that kept clients out."""
        server, in_order = self._server, [ref for ref in loaders if ref.is_alive()]
        if server.handed_over is not None:
            raise UserError("an upgrade has just ended: try again")
        if not in_order:
            raise UserError("no worker is running")
        try:
            # One goes first, so that code which kills its process costs only one worker.
            hooks = self._prepare(in_order[:1], request, rehearse)
            self._prepare(in_order[1:], request, rehearse)
        except UserError:
            for ref in in_order:
                ref.tell(Abandon())
            raise
        gone, self._releases.hooks = sorted((GATES & self._releases.hooks) - hooks), hooks
        server.settings.update(settings)
        commit = Commit(server.worker_settings, server.needs_keys)
        for answer in [ref.ask(commit, block=False) for ref in loaders]:
            with contextlib.suppress(*ASK_ERRORS):
                answer.get(timeout=LOAD_MARGIN)
        return f"there is no {' or '.join(gone)} any more" if gone else ""

    def _prepare(self, loaders: list[Ref], request: Prepare, rehearse: bool) -> set[str]:
        load_timeout = self._server.settings.handler_timeout + LOAD_MARGIN
        hooks = set().union(*_ask_loaders(loaders, request, load_timeout))
        if rehearse and "code_change" in hooks:
            _ask_loaders(loaders, DryRun(), max(load_timeout, DRY_RUN_TIMEOUT))
        return hooks

    def _announce(self, source: Source, note: str, live: list[str], later: list[str]) -> Reloaded:
        self._releases.source, self._releases.overrides = source, HookOverrides()
        self._server.journal.versions.append(Version(source.version, time.time(), note))
        result = Reloaded(source.version, note, live, later)
        log.log(logging.WARNING if note or later else logging.INFO, "%s", result)
        return result


def _ask_loaders(loaders: list[Ref], request: Prepare | DryRun, timeout: float) -> list[Any]:
    """Returns their responses. Raises UserError if one is missing, or is an error's text."""
    deadline, responses = time.monotonic() + timeout, []
    for ref, future in [(ref, ref.ask(request, block=False)) for ref in loaders]:
        try:
            response = future.get(timeout=max(0, deadline - time.monotonic()))
        except ASK_ERRORS:
            fate = "is stuck" if ref.is_alive() else "died"
            raise UserError(f"a worker {fate} while it was to load the handlers") from None
        if isinstance(response, str):
            raise UserError(response)
        responses.append(response)
    return responses
