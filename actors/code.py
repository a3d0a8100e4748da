"""One version of reloadable code. Several can be loaded side by side."""

import builtins
import gc
import importlib
import importlib.abc
import itertools
import sys
import traceback
import weakref
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

import gevent

from actors.source import MAIN, LoadError, Source

PACKAGE_PREFIX = "_reloaded_"
COLLECT_AFTER = 0.5
_numbers = itertools.count(1)
_collector: Any = gevent.get_hub().loop.timer(COLLECT_AFTER, ref=False)


class Code:
    """Its modules live in a package of their own, which goes once nobody holds the Code."""

    def __init__(self, source: Source) -> None:
        self.version = source.version
        self.successor: Self | None = None
        self._importer = _Importer(source)
        sys.meta_path.insert(0, self._importer)
        weakref.finalize(self, self._importer.purge).atexit = False

    def run(self) -> ModuleType:
        """Run the main module, and return it. Raises whatever that raises."""
        return importlib.import_module(f"{self._importer.package}.{MAIN}")

    def class_like(self, old: type) -> type | None:
        """This version's class of the same name, if `old` is from reloadable code."""
        package, _, module = old.__module__.partition(".")
        if not package.startswith(PACKAGE_PREFIX):
            return None
        found = getattr(sys.modules.get(f"{self._importer.package}.{module}"), old.__name__, None)
        return found if isinstance(found, type) else None

    def explain(self, error: BaseException) -> LoadError:
        """The error, placed at the innermost line of this code that led to it."""
        modules = self._importer.source.modules
        paths = {module.path for module in modules.values()}
        own = [at for at in traceback.extract_tb(error.__traceback__) if at.filename in paths]
        place = f"{own[-1].filename}:{own[-1].lineno}" if own else modules[MAIN].path
        text = traceback.format_exception_only(error)[-1].strip()  # safe if its __str__ fails
        text = text.partition(": ")[2].replace(f"{self._importer.package}.", "")
        if isinstance(error, SyntaxError) and error.filename in paths:
            place, text = f"{error.filename}:{error.lineno}", error.msg
        return LoadError(f"{place}: {type(error).__name__}: {text}".removesuffix(": "))


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, source: Source) -> None:
        self.source, self.package = source, f"{PACKAGE_PREFIX}{next(_numbers)}"

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, own = name.partition(".")
        if package != self.package or (own and own not in self.source.modules):
            return None
        return ModuleSpec(name, self, is_package=not own or self.source.modules[own].is_package)

    def exec_module(self, module: ModuleType) -> None:
        if own := module.__name__.partition(".")[2]:
            file = self.source.modules[own]
            own_builtins = vars(builtins) | {"__import__": self._import}
            vars(module).update(__file__=file.path, __builtins__=own_builtins)
            exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))

    def purge(self) -> None:
        sys.meta_path.remove(self)
        for name in [name for name in sys.modules if name.partition(".")[0] == self.package]:
            del sys.modules[name]
        # A module and its functions form a cycle, and a program may keep full collections rare.
        if not _collector.active:
            _collector.start(gc.collect)

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.source.modules:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]
