import functools
import os
import sys

import gevent
from msgspec import Struct

from actors import Actor, Link, RawSocket, Ref, handles, named, wait_for_end
from tests.support import waiting

until = functools.partial(waiting.until, sleep=gevent.sleep)


class Call:
    """Runs a function inside the actor."""

    def __init__(self, function):
        self.function = function


class Note(Struct):
    text: str
    forward_to: Ref | None = None
    socket: RawSocket | None = None


class Pal(Actor):
    kind = "pal"

    def __init__(self, name=""):
        super().__init__(name)
        self.heard, self.downs, self.stopped = [], [], False

    @handles(Call)
    def _call(self, call):
        return call.function()

    @handles(Note)
    def _note(self, note):
        if note.text == "crash":
            raise ValueError("as asked")
        if note.text == "die":
            os._exit(1)
        if note.socket is not None:
            note.socket.send(note.text.encode())
        if note.forward_to is not None:
            return note.forward_to.ask(Note(note.text))
        self.heard.append(note.text)
        return self.ref

    def on_receive(self, message):
        self.heard.append(message)
        return message

    def on_down(self, down):
        self.downs.append(down)

    def on_stop(self):
        self.stopped = True


def run_peer():
    Pal().launch().register("pal")
    wait_for_end(Link.start(os.getppid(), RawSocket(fileno=sys.stdin.fileno())))


def pal_of(process):
    return named("pal", process.pid)
