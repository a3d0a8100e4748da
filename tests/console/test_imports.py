import subprocess
import sys


def test_the_console_imports_nothing_of_the_server_but_its_messages():
    script = "import sys, console.app, console.scripts; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {name for name in modules if name.partition(".")[0] in ("fanout", "actors", "gevent")}
    shared = {"fanout", "fanout.address", "fanout.errors", "fanout.text", "fanout.control"}
    shared |= {"fanout.handlers", "fanout.handlers.api"}  # the types that `fanout` itself exports
    assert ours - shared == {
        f"fanout.control.{name}" for name in ("client", "location", "reports", "requests")
    }
