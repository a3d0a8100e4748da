import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Has servers run a copy of the code. Returns a function that edits that copy."""
    for package in ("actors", "fanout"):
        shutil.copytree(ROOT / package, tmp_path / "code" / package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "code"))

    def edit(path, old, new):
        text = (ROOT / path).read_text()
        assert old in text
        (tmp_path / "code" / path).write_text(text.replace(old, new))

    return edit
