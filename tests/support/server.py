import contextlib
import re
import subprocess
import textwrap
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from fanout.control.client import Control
from fanout.control.reports import Moment, ShellOutput, StreamRow
from fanout.control.requests import Evaluate, Move, Streams, Top
from tests.support.programs import FANOUT, fanout
from tests.support.waiting import until

PATIENT_LISTS = """
    import os, actors
    from fanout.control.requests import Evaluate
    from fanout.inspection.messages import Attend
    master = named("probe", os.getppid()).ask(Attend(actors.actor.scheduler.current.ref))
    line = "import fanout.master.gathering as lists; lists.PATIENCE *= 20"
    master.ask(Evaluate(0, line))
"""
IS_SETTLED = (
    "all(getattr(actor, 'is_settled', True) and actor.mailbox.idle for actor in actors.values()"
    " if actor.kind in ('stream', 'writer', 'packager', 'hls', 'recorder'))"
)


class Server:
    """A real `fanout serve` on free loopback ports, with two workers unless told otherwise."""

    def __init__(self, folder, *flags, may_crash=False, control=None, wrapper=(), patient=True):
        """With `control` empty, it has the default socket."""
        self.control = str(folder / "control") if control is None else control
        self.may_crash, self._is_patient = may_crash, patient and self.control
        self.clients = []
        self._log = folder / "log"
        command = [*wrapper, FANOUT, "serve", "--rtmp", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        command += ["--workers", "2", "--control", self.control, *map(str, flags)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, process_group=0)

    def wait_until_ready(self):
        until(lambda: "/healthz" in self.log or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"Play +rtmp://\S+:(\d+)/", self.log)[1])
        self.http_port = int(re.search(r"http://\S+:(\d+)/healthz", self.log)[1])
        if self._is_patient:
            self.wait_for_slow_workers()
        return self

    def wait_for_slow_workers(self):
        """Or the master's lists would leave out one that pauses for half a second."""
        self.plant(0, PATIENT_LISTS)

    @property
    def log(self):
        return self._log.read_text()

    def url(self, name="live/show"):
        return f"rtmp://127.0.0.1:{self.port}/{name}"

    def http(self, path):
        return f"http://127.0.0.1:{self.http_port}/{path}"

    def get(self, path, method="GET", **headers):
        """The whole response, with its `body`."""
        with contextlib.closing(HTTPConnection("127.0.0.1", self.http_port, 20)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.body = response.read()
        return response

    @property
    def admin_port(self):
        return int(re.search(r"http://\S+:(\d+)/metrics", self.log)[1])

    def admin(self, path):
        """What a server with `--admin` answers there."""
        with contextlib.closing(HTTPConnection("127.0.0.1", self.admin_port, 20)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metrics(self):
        families = text_string_to_metric_families(self.admin("/metrics"))
        return {sample.name: sample for family in families for sample in family.samples}

    def logs(self, text):
        """Waits until it does."""
        until(lambda: text in self.log)

    def ask(self, request, answer_type, takes=0):
        with Control.find(self.control) as control:
            return control.ask(request, answer_type, takes)

    def top(self, **options):
        return self.ask(Top(**options), Moment)

    def run(self, *arguments, **options):
        """What a `fanout` command prints about this server."""
        result = fanout(*arguments, "--control", self.control, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def plant(self, worker, source):
        """Run code inside a worker, as an operator would."""
        line = f"exec(compile({textwrap.dedent(source)!r}, 'planted.py', 'exec'))"
        assert self.evaluate(worker, line) == ""

    def plant_everywhere(self, source):
        for worker in self.workers():
            self.plant(worker, source)

    def evaluate(self, worker, line):
        return self.ask(Evaluate(worker, line), ShellOutput).text

    def workers(self):
        return [int(row.name) for row in self.actors("worker")]

    def settle(self):
        """Waits until every subscription has arrived, and what has been read is passed on."""
        until(lambda: all(self.evaluate(n, IS_SETTLED) == "True\n" for n in self.workers()))

    def actors(self, kind):
        return [row for row in self.top(filter=kind, limit=10_000).actors if row.kind == kind]

    def streams(self):
        return {row.name: row for row in self.ask(Streams(), list[StreamRow])}

    def relays(self, name="live/show"):
        return row.relays if (row := self.streams().get(name)) else []

    def relay(self, state, name="live/show", error=""):
        """Waits until one of the stream's relays is in this state, with this in its last error."""
        return until(
            lambda: [r for r in self.relays(name) if r.state == state and error in r.error], 30
        )[0]

    def only(self, kind):
        """Waits until there is exactly one actor of this kind."""
        return until(lambda: len(rows := self.actors(kind)) == 1 and rows[0])

    def move_across(self, row):
        return self.ask(Move(row.id, 1 - row.worker), str)

    def masters(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def children(self):
        """The command line of each child of the master, by pid."""
        (pid,) = self.masters()
        found = {}
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
                found[int(child)] = Path(f"/proc/{child}/cmdline").read_text().split("\0")
        return found

    def worker_pid(self, number):
        wanted = ["fanout.worker", str(number)]
        return next(pid for pid, words in self.children().items() if words[3:5] == wanted)

    def stop(self):
        for client in self.clients:  # a crowd comes before its own clients
            client.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
