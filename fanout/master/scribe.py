"""Takes the workers' log events."""

from actors import Actor, handles
from fanout.logs import Event
from fanout.master.log_output import LogOutput


class Scribe(Actor):
    kind = "scribe"
    mailbox_limit = 100_000

    def __init__(self, output: LogOutput) -> None:
        super().__init__()
        self.register("scribe")
        self._output = output

    @handles(Event)
    def _write(self, event: Event) -> None:
        self._output.write(event)
