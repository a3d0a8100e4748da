"""Which of a worker's streams are recorded, and how that is going."""

import logging
from time import monotonic
from typing import NamedTuple

import gevent

from actors import named
from fanout.control.reports import Diagnosis, Recording, actor_id
from fanout.recording.queues import Queues
from fanout.recording.recorder import Finish, Recordable, Recorder
from fanout.recording.selection import matches_patterns
from fanout.settings import Settings
from fanout.text import counted

log = logging.getLogger("fanout")
READY_TIMEOUT = 2.0
BEHIND = 2.0
LOSS_SHOWN_FOR = 10.0


class Watch(NamedTuple):
    """Has the Archivist replace this one if it ends early."""

    recorder: Recorder


class Archive:
    """A plain object, so that Streams and the probe can call it without waiting."""

    def __init__(self, settings: Settings, choices: dict[str, bool]) -> None:
        self.settings, self.choices, self.queues = settings, choices, Queues(settings)
        self.recorders: dict[Recordable, Recorder] = {}
        self._is_closed = False

    def wants(self, name: str, is_looped: bool) -> bool:
        if self._is_closed or not self.settings.record:
            return False
        if name in self.choices:
            return self.choices[name]
        return matches_patterns(self.settings, name, is_looped)

    def update_recorder(self, stream: Recordable) -> None:
        """Start or stop the Recorder of `stream`, according to the settings and overrides."""
        if not self.wants(stream.name, stream.is_looped):
            self.end(stream)
        elif stream.has_recordable_input:
            self.begin(stream)

    def holds_up(self, stream: Recordable, since: float, is_looped: bool) -> bool:
        """Whether a publisher should wait, for its very first frame to be recorded."""
        if not self.wants(stream.name, is_looped):
            return False
        return not self.begin(stream).is_ready and monotonic() < since + READY_TIMEOUT

    def begin(self, stream: Recordable) -> Recorder:
        if stream not in self.recorders:
            recorder = self.recorders[stream] = Recorder(stream, self.queues).launch()
            named("archivist").tell(Watch(recorder))
        return self.recorders[stream]

    def end(self, stream: Recordable) -> None:
        if recorder := self.recorders.pop(stream, None):
            recorder.mailbox.signal(Finish())

    def close(self, timeout: float) -> None:
        """Complete and sync every file, if the disk allows it in time."""
        if self._is_closed:
            return
        self._is_closed, deadline = True, monotonic() + timeout
        for stream in list(self.recorders):
            self.end(stream)
        while self.queues.filers and monotonic() < deadline:
            gevent.sleep(0.01)
        if late := len(self.queues.filers):
            log.warning("the disk is too slow: %s may lack an end", counted(late, "recording"))
        elif not self.queues.disk.sync_all(max(0, deadline - monotonic())):
            log.warning("the disk is too slow: recordings are not synced after %g s", timeout)

    def state_of(self, stream: Recordable) -> Recording:
        if (recorder := self.recorders.get(stream)) is None or not recorder.is_ready:
            return ""
        if recorder.refusal or recorder.filer.problem:
            return "failing"
        return "behind" if recorder.filer.lag >= BEHIND else "on"

    def diagnose(self, worker: int | None) -> list[Diagnosis]:
        filers, loss = self.queues.filers, self.queues.last_loss
        if failing := [filer for filer in filers if filer.problem]:
            worst = max(failing, key=lambda filer: filer.seconds_lost)
            text = f"{_of(worst.name, len(failing))} has lost {worst.seconds_lost:.0f} s"
            text, number = f"{text}: {worst.problem}.", worst.id
        elif behind := [filer for filer in filers if filer.lag >= BEHIND]:
            worst = max(behind, key=lambda filer: filer.lag)
            held = sum(filer.bytes_held() for filer in filers) / (1 << 20)
            text = f"{_of(worst.name, len(behind))} has waited {worst.lag:.0f} s for the disk, "
            text += f"with {held:.1f} of {self.settings.record_buffer} MB in use."
            number = worst.id
        elif refused := [recorder for recorder in self.recorders.values() if recorder.refusal]:
            text = f"{_of(refused[0].name, len(refused))} cannot be made: {refused[0].refusal}."
            number = refused[0].id
        elif loss is not None and monotonic() < loss.at + LOSS_SHOWN_FOR:
            return [Diagnosis("recording", f"{_of(loss.stream, 1)} lost data: {loss.cause}.")]
        else:
            return []
        return [Diagnosis("recording", text, actor_id(worker, number))]


def _of(name: str, count: int) -> str:
    return f"The recording of {name}" + (f" (and {count - 1} more)" if count > 1 else "")
