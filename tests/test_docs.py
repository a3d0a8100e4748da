import re
import subprocess
import sys
from pathlib import Path

from fanout.config import FIELDS, load_settings
from tests.support.clients import Publisher, Viewer, numbers

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_actor_example_runs_without_the_server():
    script = example("actors.md", "python") + "import sys; assert 'fanout' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "crashed on Add: TypeError" in result.stdout


def test_the_example_config_loads(tmp_path):
    (tmp_path / "fanout.toml").write_text(example("serving.md", "toml"))
    assert load_settings({"config": tmp_path / "fanout.toml"}).keys.keys() == {"live/show"}


def test_the_manual_lists_exactly_the_settings_there_are():
    section = (DOCS / "serving.md").read_text().split("## ")[1]
    assert re.findall(r"^\| `(\w+)`", section, re.MULTILINE) == list(FIELDS)


def test_the_handlers_example_runs(serve, tmp_path):
    (tmp_path / "handlers.py").write_text(example("handlers.md", "python"))
    server = serve("--handlers", tmp_path / "handlers.py")
    Publisher(server).send_pictures(1)
    assert numbers([Viewer(server).frame()]) == [0]
    assert "state = {'bytes': 45}" in server.run("inspect", "live/show")


def test_the_example_relays_load(tmp_path):
    (tmp_path / "fanout.toml").write_text(example("relays.md", "toml"))
    assert len(load_settings({"config": tmp_path / "fanout.toml"}).streams) == 3


def test_every_test_that_the_manual_names_exists():
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    named = re.findall(r"`(?:tests/)?([\w/]+\.py)::(\w+)", text)
    assert len(named) > 50
    for path, name in named:
        assert f"def {name}(" in (DOCS.parent / "tests" / path).read_text(), name


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*DOCS.parent.glob("*.md"), *DOCS.glob("*.md")]:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / (path or page.name)).read_text()
            headings = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page.name, anchor)
