"""An old worker's part in an upgrade: it stands still, and hands over copies of all it has.

The whole process blocks meanwhile. So if the upgrade fails, it carries on as after any pause.
"""

import contextlib
import select
from time import monotonic
from typing import Any

import gevent.monkey
from msgspec import Struct

from actors import Actor, RawSocket, handles, registry
from fanout.context.context import Context
from fanout.context.gate import BEAT_EVERY
from fanout.errors import UserError
from fanout.upgrade.hatch import Hatch
from fanout.upgrade.packing import Packing
from fanout.upgrade.progress import ProgressReporter
from fanout.upgrade.settling import pause_client_input, settle

PATIENCE, BREATH = 0.03, 0.002
"""How long each attempt waits for rest, and how long the worker runs before the next."""
_poll = gevent.monkey.get_original("select", "poll")


class Freeze(Struct):
    """It says `Frozen` through the hatch, and gets an `Export`, or None to try again.

    It reads no client until the hatch is closed, or busy workers would never rest together.
    """

    hatch: RawSocket


class Frozen(Struct):
    failure: str = ""
    in_flight: int = 0
    """Messages that it has sent to other workers, less those that it has received."""
    left_behind: list[str] = []


class Export(Struct):
    """The answer is another `Frozen`."""

    docks: list[RawSocket]
    progress_socket: RawSocket


class Porter(Actor):
    kind = "porter"

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.register("porter")
        self._context = context

    @handles(Freeze)
    def _freeze(self, order: Freeze) -> None:
        context, master = self._context, Hatch(order.hatch, self._wait)
        with (
            contextlib.closing(master),
            pause_client_input(context),
            contextlib.suppress(EOFError, OSError),
        ):
            master.send(self._come_to_rest())
            while (export := master.receive(Export | None)) is None:
                gevent.sleep(BREATH)
                master.send(self._come_to_rest())
            suspended_at = monotonic()
            try:
                master.send(self._export(export))
                master.receive(Any)
            finally:
                context.watchdog.extend_deadlines(monotonic() - suspended_at)

    def _come_to_rest(self) -> Frozen:
        try:
            settle(PATIENCE)
        except UserError as error:
            return Frozen(str(error))
        links = [link for node, link in registry.links.items() if node != self._context.master]
        return Frozen(in_flight=sum(link.in_flight for link in links))

    def _export(self, order: Export) -> Frozen:
        reporter = ProgressReporter(order.progress_socket, self._context.gate.beat)
        docks = [Hatch(dock, self._wait, reporter.report_progress) for dock in order.docks]
        packing = Packing(self._context, docks, reporter.report_progress)
        try:
            packing.send_all()
        except ConnectionError:
            pass  # the old master has given up, or a new worker has gone and its master says why
        except (OSError, UserError) as error:
            return Frozen(str(error))
        finally:
            reporter.close()
            for dock in docks:
                dock.close()
        return Frozen(left_behind=packing.left_behind)

    def _wait(self, fd: int, to_write: bool) -> None:
        poller = _poll()
        poller.register(fd, select.POLLOUT if to_write else select.POLLIN)
        while not poller.poll(BEAT_EVERY * 1000):
            self._context.gate.beat()
