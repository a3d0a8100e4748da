"""A Python file and what it imports from its own folder, read at one moment."""

import ast
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

MAIN = "_main"
"""The main file's import name. Its own could clash: a fanout.py that imports fanout, say."""


class LoadError(Exception):
    """Its text starts with the file and, where there is one, the line."""


class Module(Struct):
    path: str
    text: bytes
    is_package: bool = False


class Source(Struct):
    """Plain data, so that every process loads the same code whatever is on disk by then."""

    version: int = 0
    modules: dict[str, Module] = {}
    """By import name."""


def read_source(
    main: Path, version: int, looked_at: set[Path] | None = None, host: str = ""
) -> Source:
    """Raises LoadError. `looked_at` gets each path that matters to the result, even then.

    `host` is the running program's package, which is never loaded again even if it lies there.
    """
    looked_at = set() if looked_at is None else looked_at
    modules: dict[str, Module] = {}

    def add(name: str, path: Path, is_package: bool) -> None:
        looked_at.add(path)
        try:
            text = b"" if is_package and not path.exists() else path.read_bytes()
            tree = ast.parse(text, str(path))
        except OSError as error:
            raise LoadError(f"{path}: {error.strerror}") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            cause = "it is not UTF-8: save it in that encoding" if b"\0" in text else cause
            raise LoadError(f"{path}:{line}: SyntaxError: {cause}") from None
        modules[name] = Module(str(path), text, is_package)
        for imported in _imports(tree, name if is_package else name.rpartition(".")[0]):
            find(imported)

    def find(name: str) -> None:
        if not name or name in modules or name.partition(".")[0] in (main.stem, host, "actors"):
            return
        base = main.parent.joinpath(*name.split("."))
        looked_at.add(file := base.with_name(f"{base.name}.py"))
        if (base / "__init__.py").is_file():
            add(name, base / "__init__.py", is_package=True)
        elif file.is_file():
            add(name, file, is_package=False)
        else:
            return
        while (name := name.rpartition(".")[0]) and name not in modules:
            add(name, main.parent.joinpath(*name.split("."), "__init__.py"), is_package=True)

    add(MAIN, main, is_package=False)
    return Source(version, modules)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Every name that an import statement could mean, in functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base = [part for part in (*above, node.module) if part]
            yield ".".join(base)
            yield from (".".join([*base, alias.name]) for alias in node.names)
