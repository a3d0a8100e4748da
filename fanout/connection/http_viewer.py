"""A viewer of a continuous format over HTTP."""

import time
from http import HTTPStatus

from actors import ASK_ERRORS, Timer, handles
from fanout.chunked import CHUNKED, LAST_CHUNK
from fanout.connection.state import HttpViewing
from fanout.connection.viewer import Viewer
from fanout.context.context import Context
from fanout.errors import FALLBACK_REFUSED
from fanout.feed.messages import LOCATOR, Dismiss, Find
from fanout.http.messages import NO_STORE, open_head, refusal
from fanout.packaging.packager import Describe, Described

KEY_FRAME_TIMEOUT = 15.0
ASK_EVERY = 1.0
UNBUFFERED = b"X-Accel-Buffering: no\r\n"


class Ask:
    pass


class HttpViewer(Viewer):
    state: HttpViewing

    def __init__(self, context: Context, state: HttpViewing) -> None:
        super().__init__(context, state)
        self._asking: Timer | None = None

    def on_start(self) -> None:
        self.readable.arm()
        if self.state.is_answered:
            self.take_seat()
        else:
            self._asking = self.every(ASK_EVERY, Ask())  # in case the packager's worker dies
            self._ask(Ask())

    def process_input(self, data: bytes = b"") -> None:
        self._dismiss(Dismiss("it sent more after its request"))

    def on_ended(self) -> None:
        if not self.state.place.is_unchunked:
            self.session.outgoing += LAST_CHUNK

    @handles(Ask)
    def _ask(self, _: Ask) -> None:
        if time.monotonic() > self.state.since + KEY_FRAME_TIMEOUT:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, "the stream sends no key frame")
            return
        try:
            if packager := LOCATOR.ask(Find(self.feed)).stream:
                packager.tell(Describe(self.ref))
        except ASK_ERRORS:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, "the server is too busy")

    @handles(Described)
    def _answer(self, described: Described) -> None:
        state = self.state
        if state.is_answered or self._asking is None:
            return
        if described.refusal:
            self._refuse(HTTPStatus.NOT_ACCEPTABLE, described.refusal)
            return
        self.update_fallback_access()
        if described.source and not (state.place.fallback_access or {}).get(described.source):
            self._refuse(HTTPStatus.FORBIDDEN, FALLBACK_REFUSED)
            return
        self._asking.cancel()
        coding = b"" if state.place.is_unchunked else CHUNKED
        opening = open_head(
            HTTPStatus.OK, described.content_type, NO_STORE, False, int(time.time())
        )
        self.session.outgoing = b"".join((opening, state.headers, coding, UNBUFFERED, b"\r\n"))
        state.is_answered = True
        if state.is_head:
            self.finish()
        else:
            self.take_seat()

    def _refuse(self, status: HTTPStatus, text: str) -> None:
        response, state = refusal(status, text), self.state
        response.headers += state.headers
        self.session.outgoing = response.head(False) + (b"" if state.is_head else response.body)
        state.is_answered = True
        self.finish()
