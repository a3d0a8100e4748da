import pytest
from gevent.event import Event

from actors.code import Code
from actors.reloading import switch
from actors.source import LoadError, read_source

COUNTER = """
from actors.reloading import Reloadable

class Counter(Reloadable):
    total = 0

    def on_receive(self, message):
        if callable(message):
            return message()
        self.total += message * {weight}
        return self.total

    def on_code_change(self):
        self.total = -self.total
"""


def test_any_actors_class_is_replaced_between_two_messages_ahead_of_its_backlog(tmp_path):
    def load(weight):
        (tmp_path / "counter.py").write_text(COUNTER.format(weight=weight))
        code = Code(read_source(tmp_path / "counter.py", version=weight))
        return code, code.run()

    old, module = load(1)
    counter, entered, release = module.Counter.start(old), Event(), Event()
    assert counter.ask(5) == 5
    counter.tell(lambda: entered.set() or release.wait())
    waiting = counter.ask(1, block=False)
    entered.wait(5)
    switch(old, load(100)[0])
    release.set()
    assert waiting.get(timeout=5) == 95


@pytest.mark.parametrize("text", [b"x = '\xc3\xa9'\n", b"\xef\xbb\xbfx = '\xc3\xa9'\r\n"])
def test_a_file_saved_on_windows_loads_the_same(tmp_path, text):
    (tmp_path / "rules.py").write_bytes(text)
    code = Code(read_source(tmp_path / "rules.py", 1))
    assert code.run().x == "é"


def test_a_file_in_utf_16_gets_the_remedy(tmp_path):
    (tmp_path / "rules.py").write_text("x = 1", encoding="utf-16")
    with pytest.raises(LoadError, match="not UTF-8"):
        read_source(tmp_path / "rules.py", 1)
