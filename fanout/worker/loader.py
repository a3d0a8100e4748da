"""A worker's part in a reload: first load and rehearse, then switch."""

from msgspec import Struct

from actors import Actor, Ref, breathe, handles, named, registry
from actors.reloading import switch
from actors.source import LoadError, Source
from fanout.context.context import Context
from fanout.handlers.hooks import Hooks
from fanout.handlers.overrides import HookOverrides, apply_overrides
from fanout.recording.messages import Reconfigured
from fanout.settings import Settings
from fanout.stream.stream import Stream


class Prepare(Struct):
    """The answer is the names of its hooks or, as text, why this version cannot run."""

    source: Source
    overrides: HookOverrides


class DryRun(Struct):
    """Runs the prepared `code_change` on a copy of each state. The answer is None, or the error."""


class Commit(Struct):
    settings: Settings
    needs_keys: bool


class Abandon(Struct):
    pass


class Enrol(Struct):
    """A new worker asks for the running version. The answer is None, or why it cannot run."""

    loader: Ref


class Loader(Actor):
    kind = "loader"

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.register("loader")
        self._context = context
        self._prepared: Hooks | None = None

    @handles(Prepare)
    def _prepare(self, order: Prepare) -> str | list[str]:
        self._prepared = None
        try:
            hooks = Hooks(order.source, self._context.watchdog)
        except LoadError as error:
            return _format_error(error)
        apply_overrides(hooks, order.overrides)
        self._prepared = hooks
        return list(hooks.functions)

    @handles(DryRun)
    def _dry_run_code_change(self, _: DryRun) -> str | None:
        assert self._prepared is not None
        try:
            for actor in list(registry.actors.values()):
                if isinstance(actor, Stream) and actor.handle is not None:
                    self._prepared.rehearse_change(actor.handle.state)
                    breathe()
        except LoadError as error:
            return _format_error(error)
        return None

    @handles(HookOverrides)
    def _override_hooks(self, overrides: HookOverrides) -> None:
        apply_overrides(self._context.hooks, overrides)

    @handles(Commit)
    def _commit(self, order: Commit) -> None:
        context, hooks, self._prepared = self._context, self._prepared, None
        assert hooks is not None
        context.settings.update(order.settings)
        context.needs_keys = order.needs_keys
        context.watchdog.compute_limit = order.settings.handler_compute_limit / 1000
        context.watchdog.wait_limit = order.settings.handler_timeout
        switch(context.hooks, hooks)
        context.hooks = hooks
        named("archivist").tell(Reconfigured())

    @handles(Abandon)
    def _abandon(self, _: Abandon) -> None:
        self._prepared = None


def _format_error(error: LoadError) -> str:
    return str(error).encode(errors="replace").decode()
