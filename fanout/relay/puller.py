"""Publishes a stream from somewhere else."""

from time import monotonic

import gevent

from actors import ASK_ERRORS, Actor, Readable, Ref, Timer, handles
from fanout.context.context import Context
from fanout.context.intake import READABLE, Closing
from fanout.errors import PeerError
from fanout.feed.messages import (
    CLAIM_EVERY,
    Audience,
    Claim,
    Dismiss,
    Grant,
    Handover,
    Verdict,
    Withdraw,
)
from fanout.feed.uplink import Uplink
from fanout.media.frame import Frame
from fanout.relay.line import ForbiddenError, Line, Opened, RefusedError, RelayError
from fanout.relay.saved import SavedRelay
from fanout.relay.status import Status
from fanout.relay.tap import Tap
from fanout.relay.url import Url

WATCH_EVERY = 1.0
AT_ONCE, LONG_TRY = 0.05, 4.5
"""A try that took long has been its own wait."""
CATCH_UP = 1.0
"""What comes this soon on a new line may be what the other server had kept for joiners."""


class Dial:
    pass


class Watch:
    pass


class Puller(Actor):
    """It tries its URLs in turn, and waits only once all have failed."""

    kind = "source"
    patience = 20.0
    """Seconds without a frame, after which it hangs up."""

    def __init__(self, context: Context, stream: Ref, name: str, urls: list[str]) -> None:
        super().__init__(name)
        self.context, self._stream, self._urls = context, stream, [Url(url) for url in urls]
        self.status = Status(self.kind, name, str(self._urls[0]))
        self.line: Line | Tap | None = None
        self._fd: int | None = None
        self._uplink: Uplink | None = None
        self._watch: Timer | None = None
        self._turn = self._refusals = 0
        self._heard_at = monotonic()
        self._gone_silent: set[int] = set()
        """The turns of the URLs whose last frames viewers may have seen already."""
        self._held: list[Frame] = []

    def on_start(self) -> None:
        if self.line is None:
            self._dial(Dial())

    def save(self) -> SavedRelay | None:
        if (
            self._uplink is None
            or not isinstance(self.line, Line)
            or not (line := self.line.save())
        ):
            return None
        return SavedRelay(line=line, numbers=(self._turn, self._uplink.take))

    def resume(self, saved: SavedRelay) -> None:
        self._turn, take = saved.numbers
        url = self._urls[self._turn]
        self.line, self._uplink = Line(self.ref, url, False, saved.line), Uplink(self._stream, take)
        self.status.peer, self.status.state = str(url), "up"
        self._listen(self.line)
        self._stream.tell(Handover(take, self.ref))

    def on_stop(self) -> None:
        self._hang_up()

    def is_on_first_round(self, last_try: float) -> bool:
        """Whether some URL has yet to fail. The last one gets this many seconds."""
        left = len(self._urls) - self.status.failures
        has_time = self.line is None or monotonic() < self._heard_at + last_try
        return left > 1 or (left == 1 and has_time)

    def url_to_dial(self, url: Url) -> Url:
        """May raise RelayError."""
        return url

    def check(self) -> None:
        """Called before frames are passed on. May raise RelayError."""

    @handles(Dial)
    def _dial(self, _: Dial) -> None:
        url = self._urls[self._turn]
        self.status.peer, self._heard_at = str(url), monotonic()
        try:
            self.context.blocks.check("publish", self.name)
            url = self.url_to_dial(url)
            self.line = Line(self.ref, url, publishes=False) if url.is_rtmp else Tap(self.ref, url)
        except RelayError as error:
            self._fail(error)
        except (PeerError, OSError, ValueError) as error:
            self._fail(RelayError(getattr(error, "strerror", None) or str(error)))

    @handles(Opened)
    def _opened(self, opened: Opened) -> None:
        if self.line is None or opened.line is not self.line:
            return
        if opened.error is not None:
            self._fail(opened.error)
            return
        self._listen(self.line)
        self._read(READABLE)

    @handles(Readable, Closing)
    def _read(self, _: Readable) -> None:
        line = self.line
        if line is None or self._fd is None:
            return
        try:
            # Until it is empty: the intake tells only of new bytes, and each send is a batch.
            frames, is_empty = list[Frame](), False
            for _turn in range(4):
                if is_empty := (more := line.read()) is None:
                    break
                frames += more or ()
        except RelayError as error:
            self._pass_on(frames, error)
            return
        if self._pass_on(frames) and not is_empty:
            self.mailbox.signal(READABLE)

    @handles(Audience)
    def _weigh(self, audience: Audience) -> None:
        if self._fd is not None:
            self.context.intake.watch(self._fd, self.ref, audience)

    @handles(Watch)
    def _check_silence(self, _: Watch) -> None:
        if monotonic() > self._heard_at + self.patience:
            if self._uplink is not None and isinstance(self.line, Line):
                self._gone_silent.add(self._turn)
            self._fail(RelayError(f"it sent no frame for {self.patience:g} s"))

    @handles(Dismiss)
    def _dismissed(self, message: Dismiss) -> None:
        if self._uplink is not None:
            self._fail(RelayError(message.reason))

    def _listen(self, line: Line | Tap) -> None:
        self._fd, self._heard_at = line.fileno(), monotonic()
        self._watch = self.every(WATCH_EVERY, Watch())
        self.context.intake.watch(self._fd, self.ref)

    def _pass_on(self, frames: list[Frame], error: RelayError | None = None) -> bool:
        """False if the line is gone."""
        try:
            self.check()
            if self._turn in self._gone_silent and monotonic() < self._heard_at + CATCH_UP:
                self._held += frames
            elif frames:
                self._gone_silent.discard(self._turn)
                self._heard_at, frames, self._held = monotonic(), self._held + frames, []
                self._uplink = self._uplink or self._claim()
                self._uplink.send(frames)
            if error is None and isinstance(line := self.line, Line) and line.session.outgoing:
                line.session.outgoing = line.session.outgoing[line.write(line.session.outgoing) :]
        except RelayError as later:
            error = later
        if error is not None:
            self._fail(error)
        return error is None

    def _claim(self) -> Uplink:
        claim = Claim(self.ref, monotonic())
        try:
            grant: Grant = self._stream.ask(claim)
            while grant.verdict is Verdict.SOON:
                gevent.sleep(CLAIM_EVERY)
                grant = self._stream.ask(claim)
        except ASK_ERRORS:
            raise RelayError("the server is too busy") from None
        if grant.verdict is not Verdict.GRANTED:
            raise RelayError(grant.reason)
        self.status.succeed()
        self._refusals = 0
        return Uplink(self._stream, grant.take)

    def _fail(self, error: RelayError) -> None:
        take, count = self._uplink.take if self._uplink else 0, len(self._urls)
        self._hang_up()
        wait = self.status.fail(str(error))
        self._refusals = self._refusals + 1 if isinstance(error, RefusedError) else 0
        self._turn = (self._turn + 1) % count
        self._stream.tell(
            Withdraw(take, self._refusals >= count, isinstance(error, ForbiddenError))
        )
        has_waited = monotonic() > self._heard_at + LONG_TRY
        self.after(AT_ONCE if has_waited or self.status.failures % count else wait, Dial())

    def _hang_up(self) -> None:
        if self._fd is not None:
            self.context.intake.forget(self._fd)
        if self._watch is not None:
            self._watch.cancel()
        if self.line is not None:
            self.line.close()
        self.line = self._fd = self._uplink = self._watch = None
        self._held = []
