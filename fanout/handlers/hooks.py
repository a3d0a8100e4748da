"""One loaded version of the handlers file, and the safe way to call it."""

import contextlib
import difflib
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from actors.actor import Killed
from actors.code import PACKAGE_PREFIX, Code
from actors.reloading import Reloadable
from actors.scheduler import scheduler
from actors.source import LoadError, Source
from actors.watchdog import Interrupted, Watchdog
from fanout.handlers.api import Reject
from fanout.handlers.state_copy import StateCopier

log = logging.getLogger("fanout")
PARAMETERS = {
    "on_publish": ("request",),
    "on_play": ("request",),
    "on_frame": ("stream", "frame"),
    "on_stream_start": ("stream",),
    "on_stream_stop": ("stream",),
    "on_viewer_slow": ("viewer",),
    "on_viewer_stop": ("viewer",),
    "code_change": ("state",),
}
FAILED = object()


class Hooks(Code):
    def __init__(self, source: Source, watchdog: Watchdog) -> None:
        """Raises LoadError."""
        super().__init__(source)
        self.watchdog = watchdog
        self.calls: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        """By hook, since the probe last read them."""
        self.functions: dict[str, Callable[..., Any]] = {}
        self.previous: Hooks | None = None
        """Keeps an earlier version loaded while one of its hooks replaces a failing one."""
        if source.modules:
            with self._convert_to_load_error():
                functions = watchdog.call(lambda: _hooks_of(self.run()))
            for hook, function in functions.items():
                self.set_function(hook, function)

    def set_function(self, hook: str, function: Callable[..., Any]) -> None:
        """Wraps `function` in a stack frame named `hook`, for `find_running_hook`."""

        def call_function(*arguments: Any) -> Any:
            return function(*arguments)

        call_function.__code__ = call_function.__code__.replace(co_name=hook)
        self.functions[hook] = call_function

    def call(self, hook: str, *arguments: Any, check: Callable[[Any], Any] | None = None) -> Any:
        """The hook's result, after `check`. If either raises, that is reported, and it is FAILED.

        Only `on_publish` and `on_play` may raise Reject, which is passed on.
        """
        self.calls[hook] += 1
        try:
            result = self.watchdog.call(self.functions[hook], *arguments)
            return result if check is None else check(result)
        except BaseException as error:
            if isinstance(error, Killed) or (isinstance(error, Reject) and _may_reject(hook)):
                raise
            self._record_failure(hook, error)
            return FAILED

    def notify(self, hook: str, subject: Any) -> None:
        if hook in self.functions:
            self.call(hook, subject)

    def changed(self, state: dict[str, Any]) -> dict[str, Any]:
        """The state after `code_change`, or as it was if that fails."""
        if "code_change" not in self.functions:
            return state
        try:  # a copy, so that a failure halfway leaves the state whole
            state_copy = StateCopier(self.watchdog).copy_value(state)
        except (Exception, Interrupted) as error:
            self.calls["code_change"] += 1
            self._record_failure("code_change", error)
            return state
        changed = self.call("code_change", state_copy, check=_as_state)
        return state if changed is FAILED else changed

    def rehearse_change(self, state: dict[str, Any]) -> None:
        """Raises LoadError if `code_change` would fail on this state."""
        if "code_change" in self.functions:
            with self._convert_to_load_error():
                state_copy = StateCopier(self.watchdog).copy_value(state)
                _as_state(self.watchdog.call(self.functions["code_change"], state_copy))

    def _record_failure(self, hook: str, error: BaseException) -> None:
        self.errors[hook] += 1
        if isinstance(actor := scheduler.current, Reloadable):
            actor.errors += 1
        log.error("%s of version %d failed: %s", hook, self.version, self.explain(error))

    @contextlib.contextmanager
    def _convert_to_load_error(self) -> Iterator[None]:
        try:
            yield
        except Killed, LoadError:
            raise
        except BaseException as error:
            raise self.explain(error) from None


def find_running_hook(stack: Iterable[tuple[str, str]]) -> str | None:
    """The hook that a stack is in, given the file and the function name of each frame."""
    return next((name for file, name in stack if file == __file__ and name in PARAMETERS), None)


def _may_reject(hook: str) -> bool:
    return PARAMETERS[hook] == ("request",)


def _as_state(result: Any) -> dict[str, Any]:
    if not isinstance(result, dict):
        raise TypeError(f"code_change must return the state, a dict, not {type(result).__name__}")
    return result


def _hooks_of(module: ModuleType) -> dict[str, Callable[..., Any]]:
    hooks = {}
    for name, value in vars(module).items():
        if problem := _problem_with(name, value):
            code = getattr(inspect.unwrap(value), "__code__", None)
            place = f"{code.co_filename}:{code.co_firstlineno}" if code else module.__file__
            raise LoadError(f"{place}: {problem}")
        if name in PARAMETERS:
            hooks[name] = value
    return hooks


def _is_a_librarys(value: Any) -> bool:
    """Such as a decorator that is imported as `on_exception`."""
    is_own = str(getattr(value, "__module__", "")).startswith(PACKAGE_PREFIX)
    return not is_own and getattr(value, "__name__", "").startswith("on_")


def _problem_with(name: str, value: Any) -> str | None:
    if name not in PARAMETERS:
        is_like_hook = name.startswith("on_") and callable(value) and not _is_a_librarys(value)
        if name.startswith("_") or not (is_like_hook or type(value) is FunctionType):
            return None
        close = difflib.get_close_matches(name.lower(), PARAMETERS, 1, 0.6 if is_like_hook else 0.9)
        hint = f"did you mean {close[0]}?" if close else "start a helper's name with _"
        return f"there is no hook called {name}: {hint}" if close or is_like_hook else None
    wanted = f"def {name}({', '.join(PARAMETERS[name])})"
    if inspect.iscoroutinefunction(value) or inspect.isgeneratorfunction(value):
        return f"{name} must be a plain function, which may wait without async: {wanted}"
    try:
        inspect.signature(value).bind(*PARAMETERS[name])
    except TypeError, ValueError:
        return f"{name} must have the form: {wanted}"
    return None
