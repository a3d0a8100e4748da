"""Imports point down the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROWS = re.findall(r"^\| `(\S+(?:/|\.py))` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
FOR_HANDLERS = ROOT / "fanout/__init__.py"


def row_of(file):
    name = file.relative_to(ROOT).as_posix()
    return ROWS.index(next((row for row in ROWS if name.startswith(row)), "fanout/*.py"))


def imports_of(file):
    """Only the project's own files."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", "")
            for name in (module, *(f"{module}.{alias.name}" for alias in node.names)):
                path = ROOT / name.strip(".").replace(".", "/")
                yield from filter(Path.is_file, (Path(f"{path}.py"), path / "__init__.py"))


@pytest.mark.parametrize("package", ["actors", "console", "fanout", "loadgen"])
def test_nothing_imports_from_a_row_above(package):
    files = set((ROOT / package).rglob("*.py")) - {FOR_HANDLERS}
    imports = [(file, other) for file in files for other in imports_of(file)]
    assert imports
    assert [(file, other) for file, other in imports if row_of(other) < row_of(file)] == []


def test_every_folder_has_its_row():
    folders = {f"fanout/{file.parent.name}/" for file in ROOT.glob("fanout/*/__init__.py")}
    assert folders == {row for row in ROWS if re.fullmatch(r"fanout/\w+/", row)}


def test_the_master_loads_no_codecs(serve):
    server = serve("--workers", 1)
    pids = *server.masters(), server.worker_pid(0)
    assert ["libavcodec" in Path(f"/proc/{pid}/maps").read_text() for pid in pids] == [False, True]
