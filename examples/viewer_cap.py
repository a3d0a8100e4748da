"""Each stream holds a set number of viewers. Clients that ask at one instant may pass it."""

from fanout import Reject, Request

CAPS = {"live/rehearsal": 3}
DEFAULT_CAP = 5000


def on_play(request: Request) -> None:
    is_live = request.protocol != "recording"
    if is_live and request.viewers >= CAPS.get(request.name, DEFAULT_CAP):
        raise Reject("this stream is full")
