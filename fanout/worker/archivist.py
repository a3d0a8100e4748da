"""Keeps a worker's recorders in line with the settings and the operator, and times retention."""

import logging
from time import monotonic

from gevent.event import AsyncResult

from actors import Actor, Down, Ref, handles, registry
from fanout.recording.archive import Archive, Watch
from fanout.recording.jobs import Outcome, Sweep
from fanout.recording.messages import Choices, Close, Reconfigured
from fanout.recording.recorder import Recorder
from fanout.stream.stream import Stream
from fanout.text import counted

log = logging.getLogger("fanout")
REPLACE_AFTER = 1.0
SWEEP_EVERY = 30.0
REST_PER_SWEEP = 10
"""A huge archive is swept less often, so that sweeping takes at most a tenth of the time."""


class Review:
    pass


class StartSweep:
    pass


class Archivist(Actor):
    kind = "archivist"
    mailbox_limit = 100_000

    def __init__(self, archive: Archive, sweeps: bool) -> None:
        """`sweeps` is for one worker, on behalf of all."""
        super().__init__()
        self.register("archivist")
        self._archive, self._sweeps = archive, sweeps
        self._sweep_began: float | None = None
        self._last_sweep_error = ""
        self._next_sweep = self.after(0, StartSweep())
        self._replacement = self.after(REPLACE_AFTER, Review())
        self._watched: dict[Ref, Recorder] = {}
        for recorder in archive.recorders.values():
            self._watch(Watch(recorder))

    def on_start(self) -> None:
        self._review(Review())

    def on_down(self, down: Down) -> None:
        recorders, ended = self._archive.recorders, self._watched.pop(down.ref)
        if recorders.get(ended.stream) is ended:
            del recorders[ended.stream]
            self._replacement.arm()

    @handles(Watch)
    def _watch(self, message: Watch) -> None:
        self._watched[message.recorder.ref] = message.recorder
        self.monitor(message.recorder.ref)

    @handles(Choices)
    def _obey(self, choices: Choices) -> None:
        self._archive.choices = choices.by_stream
        self._review(Review())

    @handles(Reconfigured)
    def _follow_settings(self, _: Reconfigured) -> None:
        self._review(Review())
        self._start_sweep(StartSweep())

    @handles(Review)
    def _review(self, _: Review) -> None:
        archive = self._archive
        if archive.settings.record:
            archive.queues.disk.start()
        for stream in [actor for actor in registry.actors.values() if isinstance(actor, Stream)]:
            archive.update_recorder(stream)

    @handles(Close)
    def _close(self, order: Close) -> None:
        self._archive.close(order.timeout)

    @handles(StartSweep)
    def _start_sweep(self, _: StartSweep) -> None:
        settings = self._archive.settings
        job = Sweep(settings.record, settings.record_keep * 3600, settings.record_max_size * 1e9)
        is_wanted = self._sweeps and job.root and (job.max_age or job.max_size)
        if is_wanted and self._sweep_began is None:
            self._sweep_began = monotonic()
            self._archive.queues.disk.submit(job).rawlink(self._pass_on)

    def _pass_on(self, answer: AsyncResult[Outcome]) -> None:
        self.mailbox.signal(answer.get())

    @handles(Outcome)
    def _swept(self, outcome: Outcome) -> None:
        if outcome.size:
            log.info("retention deleted %s", counted(outcome.size, "recording"))
        if outcome.error and outcome.error != self._last_sweep_error:
            log.warning("retention could not delete a recording: %s", outcome.error)
        self._last_sweep_error = outcome.error
        took, self._sweep_began = monotonic() - (self._sweep_began or 0), None
        self._next_sweep.cancel()
        self._next_sweep = self.after(max(SWEEP_EVERY, REST_PER_SWEEP * took), StartSweep())
