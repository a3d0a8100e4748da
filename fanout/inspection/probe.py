"""Each process's reporter: it samples every second, and answers the master's questions."""

from actors import Actor, Ref, handles, named, registry
from actors.meter import Meter
from fanout.context.context import Context
from fanout.control import requests
from fanout.control.reports import CrashRow, Version, actor_id
from fanout.hls.shelf import shelves
from fanout.inspection.doctor import Doctor
from fanout.inspection.examiner import Examiner
from fanout.inspection.messages import REPORT_EVERY, Attend, Report, Rows
from fanout.inspection.overload import Overload
from fanout.inspection.ranking import Ranking
from fanout.inspection.streams import StreamGauge
from fanout.inspection.tree import supervision_trees
from fanout.inspection.viewers import local_writer, viewer_rows
from fanout.inspection.vitals import Vitals
from fanout.settings import Settings
from fanout.text import without_queries

REPORTED_ACTORS = 8
SLOW_VIEWER_LAG = 1.0


class Tick:
    pass


class Probe(Actor):
    """It reads other actors from outside, which is safe since only one runs at a time."""

    kind = "probe"

    def __init__(
        self, worker: int | None, master: int, settings: Settings, context: Context | None = None
    ) -> None:
        super().__init__()
        self.register("probe")
        self.worker, self._observer = worker, named("observer", master)
        self._meter, self._vitals = Meter(), Vitals(worker)
        self._streams, self._doctor = StreamGauge(worker), Doctor(settings)
        self._sample = self._meter.sample()._replace(seconds=REPORT_EVERY, used={})
        self._writing_time: dict[str, float] = {}
        self._last_crash_at = 0.0
        self.context = context
        self._overload = Overload(worker, context.gate) if context else None
        self.every(REPORT_EVERY, Tick())

    def on_stop(self) -> None:
        self._vitals.close()
        self._doctor.close()

    def ranking(self) -> Ranking:
        return Ranking(self.worker, self._sample)

    def writing_shares(self) -> dict[str, float]:
        """Each stream's share of the Writer's time, the largest first."""
        total = sum(self._writing_time.values()) or 1.0
        by_time = sorted(self._writing_time.items(), key=lambda item: -item[1])
        return {name: seconds / total for name, seconds in by_time}

    @handles(Tick)
    def _report(self, _: Tick) -> None:
        sample = self._sample = self._meter.sample()
        process, ranking = self._vitals.read(sample), self.ranking()
        self._streams.read(sample.used)
        sent = skips = 0
        self._writing_time = {}
        if writer := local_writer():
            process.viewers = len(writer.seats) + sum(shelf.viewers for shelf in shelves.values())
            for channel in writer.channels.values():
                sent, skips = sent + channel.bytes_sent, skips + channel.skips
                self._writing_time[channel.name] = channel.seconds_spent
                channel.bytes_sent, channel.skips, channel.seconds_spent = 0, 0, 0.0
        for shelf in shelves.values():
            sent, shelf.bytes_sent = sent + shelf.bytes_sent, 0
        if self.context is not None:
            disk = self.context.archive.queues.disk
            sent, disk.bytes_served = sent + disk.bytes_served, 0
        top = [ranking.row(actor) for actor in ranking.busiest(REPORTED_ACTORS)]
        process.streams, process.throughput = len(self._streams.traces), sent * 8 / sample.seconds
        process.longest_mailbox = max(
            (row.mailbox for row in top if row.kind != "viewer"), default=0
        )
        backlogs = ranking.backlogs
        slow = [viewer for viewer in backlogs if backlogs[viewer].age >= SLOW_VIEWER_LAG]
        diagnoses = self._doctor.diagnose(sample, process, ranking, self._streams)
        if self._overload is not None:
            self._overload.judge(sample, diagnoses)
            if self._overload.is_late:
                slow = []  # their sockets wait for us, so their networks are not to blame
        slowest = ranking.row(max(slow, key=lambda viewer: backlogs[viewer].age)) if slow else None
        if self.context is not None:
            diagnoses += self.context.archive.diagnose(self.worker)
        self._observer.tell(
            Report(
                process,
                top,
                diagnoses,
                len(slow),
                slowest,
                sent,
                skips,
                self._new_crashes(),
                self._handler_calls(),
            )
        )

    @handles(requests.Top)
    def _top(self, request: requests.Top) -> Rows:
        return Rows(actors=self.ranking().top(request.sort, request.filter, request.limit))

    @handles(requests.Streams)
    def _list_streams(self, _: requests.Streams) -> Rows:
        return Rows(streams=self._streams.rows())

    @handles(requests.Viewers)
    def _list_viewers(self, request: requests.Viewers) -> Rows:
        return Rows(viewers=viewer_rows(self.worker, request.filter, request.limit))

    @handles(requests.Tree)
    def _tree(self, _: requests.Tree) -> Rows:
        return Rows(trees=supervision_trees(self.worker))

    @handles(Attend)
    def _attend(self, attend: Attend) -> Ref:
        return Examiner.start(attend.session, self.ranking, self.writing_shares)

    def _handler_calls(self) -> Version | None:
        if self.context is None:
            return None
        hooks = self.context.hooks
        calls = Version(hooks.version, 0, "", dict(hooks.calls), dict(hooks.errors))
        hooks.calls.clear()
        hooks.errors.clear()
        return calls

    def _new_crashes(self) -> list[CrashRow]:
        crashes = [crash for crash in registry.recent_crashes if crash.at > self._last_crash_at]
        self._last_crash_at = crashes[-1].at if crashes else self._last_crash_at
        return [
            CrashRow(
                crash.at,
                actor_id(self.worker, crash.number),
                without_queries(str(crash)),
                without_queries(crash.traceback),
            )
            for crash in crashes
        ]
