"""The actor: private state, a mailbox, and one message at a time."""

import itertools
import logging
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, ClassVar, Self

import pykka

from actors import registry
from actors.future import Future
from actors.mailbox import Mailbox, Overflow
from actors.ref import STOP, THIS_NODE, Ref, Reply
from actors.scheduler import Runner, scheduler
from actors.signals import Crash, Down
from actors.triggers import READ, WRITE, SocketWatch, Timer, Trigger

log = logging.getLogger("actors")
_numbers: Iterator[int] = itertools.count(1)


def set_id_source(ids: Iterator[int]) -> None:
    """Actors constructed from now on take their `id` from `ids`, which must repeat none."""
    global _numbers
    _numbers = ids


def allocate_id() -> int:
    return next(_numbers)


def handles[Handler: Callable[..., Any]](*message_types: type) -> Callable[[Handler], Handler]:
    """Mark a method as the handler of these types of message. Its result answers an `ask`."""

    def mark(method: Handler) -> Handler:
        method.handled_types = message_types  # type: ignore[attr-defined]
        return method

    return mark


class Start:
    """Every actor's first message, which runs `on_start`."""


class Killed(BaseException):
    """Raised inside a waiting handler by `Actor.kill`."""


class Actor(pykka.Actor):
    """Subclass it, call `super().__init__()`, and create it with `start`.

    `on_start`, the handlers and `on_stop` run inside the actor, one at a time, and may wait.
    Any exception from them crashes this actor alone; `on_failure` and `on_stop` still run.
    """

    # The scheduler meets a different class at each step, and finds slots faster than attributes.
    __slots__ = ("cpu_seconds", "is_exiting", "mailbox", "messages_handled", "runner")
    kind: ClassVar[str] = "actor"
    mailbox_limit: ClassVar[int] = 1000
    mailbox_overflow: ClassVar[Overflow] = Overflow.REFUSE
    is_urgent: ClassVar[bool] = False
    """It rests for one slice at most and then goes first, so it gets half the CPU or more."""
    _handlers: ClassVar[dict[type, Callable[[Any, Any], Any]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._handlers = {
            message_type: getattr(cls, name)
            for base in reversed(cls.__mro__)
            for name, method in vars(base).items()
            for message_type in getattr(method, "handled_types", ())
        }

    def __init__(self, name: str = "") -> None:
        # pykka's own constructor makes a UUID and a threading.Event, which outweigh an idle actor.
        self.id, self.name = next(_numbers), name
        self.mailbox = self._create_actor_inbox()
        self.ref = self._actor_ref = Ref(THIS_NODE, self.id, self.mailbox)
        self.ref._actor_weakref = weakref.ref(self)
        self.cpu_seconds, self.messages_handled = 0.0, 0
        self.metered = (0.0, 0)
        """Those two figures as of the last `Meter.sample`."""
        self.runner: Runner | None = None
        """The greenlet that is inside one of its handlers."""
        self._triggers: set[Trigger] = set()
        self._monitored: set[Ref] = set()
        self._registered_as: str | None = None
        self.is_launched = self.is_exiting = False

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.name, f"<{self.ref}>")))

    @classmethod
    def start(cls, *args: Any, **kwargs: Any) -> Ref:
        """Construct the actor in the caller and set it running."""
        actor = cls.__new__(cls)
        try:
            actor.__init__(*args, **kwargs)  # type: ignore[misc]
        except BaseException:
            actor.discard()
            raise
        return actor.launch().ref

    def discard(self) -> None:
        """Release an actor that will not be launched, even a half-built one. No `on_stop` runs."""
        if hasattr(self, "ref"):
            self._actor_release(None)

    def launch(self) -> Self:
        registry.actors[self.id], self.is_launched = self, True
        self._start_actor_loop()
        return self

    def register(self, name: str) -> None:
        """Be reachable as `named(name)` until the actor ends."""
        if name in registry.names:
            raise ValueError(f"the name {name!r} is taken by {registry.names[name]}")
        registry.names[name], self._registered_as = self, name

    def exit(self) -> None:
        """End once the present handler returns. `stop` ends after the mail that waits."""
        self.is_exiting = True

    def stop(self) -> None:
        self.mailbox.signal(STOP)

    def kill(self) -> None:
        """End ahead of waiting mail, interrupting a handler that waits."""
        self.exit()
        self.stop()
        if self.runner is not None and scheduler.current is not self:
            self.runner.parent.loop.run_callback(self._actor_interrupt)  # type: ignore[union-attr]

    def monitor(self, ref: Ref) -> None:
        """Get one `Down` when that actor ends, or at once if it has."""
        if isinstance(ref.id, str):
            raise TypeError("monitor an actor's own ref: a name may pass to another actor")
        self._monitored.add(ref)
        ref.inbox.add_watcher(self.ref)

    def demonitor(self, ref: Ref) -> None:
        self._monitored.discard(ref)
        ref.inbox.remove_watcher(self.ref)

    def after(self, seconds: float, message: Any) -> Timer:
        return Timer(seconds, False, message, self.mailbox, self._triggers)

    def every(self, seconds: float, message: Any) -> Timer:
        return Timer(seconds, True, message, self.mailbox, self._triggers)

    def when_readable(self, fd: int, message: Any) -> SocketWatch:
        """A watch that sends `message` once for each call of its `arm`."""
        return SocketWatch(fd, READ, message, self.mailbox, self._triggers)

    def when_writable(self, fd: int, message: Any) -> SocketWatch:
        return SocketWatch(fd, WRITE, message, self.mailbox, self._triggers)

    def cancel_triggers(self) -> None:
        """Cancel every timer and socket watch, as ending does."""
        while self._triggers:
            self._triggers.pop().cancel()

    def restart_timers(self) -> None:
        """Give each pending timer its whole time again, even if its message is already queued."""
        for timer in [trigger for trigger in self._triggers if isinstance(trigger, Timer)]:
            timer.cancel()
            timer.arm()

    def bytes_held(self) -> int:
        """The size of its buffers. Called from outside, between any two of its steps."""
        return 0

    def on_down(self, down: Down) -> None:
        """A monitored actor has ended."""

    def on_receive(self, message: Any) -> Any:
        """Takes the messages that have no handler."""
        log.warning("%s has no handler for %s", self, type(message).__name__)

    @handles(Start)
    def _actor_start(self, _: Start) -> None:
        self.on_start()

    @handles(Down)
    def _actor_down(self, down: Down) -> None:
        if down.ref in self._monitored:
            self._monitored.remove(down.ref)
            self.on_down(down)

    def _actor_run(self, runner: Runner, deadline: float) -> bool:
        letters, self.runner = self.mailbox.letters, runner
        message: Any = None
        reply: Reply | None = None
        try:
            while letters and not self.is_exiting:
                message, reply, _, is_signal = letters.popleft()
                if is_signal and isinstance(reply, Trigger):
                    reply.take()
                self.messages_handled += 1
                result = self._handlers.get(type(message), _pykka_receive)(self, message)
                if self.is_exiting:
                    self._actor_end(None)
                    if reply is not None:
                        reply.set(result)
                    return False
                if reply is not None:
                    reply.set(result)
                if letters and monotonic() >= deadline:
                    return True
            if self.is_exiting:
                self._actor_end(None)
        except BaseException as error:  # even SystemExit or gevent.Timeout is this actor's alone
            crash = self.report(error, type(message).__name__)
            self._actor_guarded(self.on_failure, type(error), error, error.__traceback__)
            self._actor_end(crash)
            scheduler.retire(runner)
            if reply is not None:
                reply.fail(pykka.ActorDeadError(str(crash)))
        else:
            self.mailbox.idle = True
        finally:
            self.runner = None
        return False

    def _actor_interrupt(self) -> None:
        if self.runner is not None:
            self.runner.throw(Killed("killed"))

    def _actor_end(self, crash: Crash | None) -> None:
        if not self.mailbox.is_open():
            return
        self.cancel_triggers()
        crash = self._actor_guarded(self.on_stop) or crash
        del registry.actors[self.id]
        self._actor_release(crash)

    def _actor_release(self, crash: Crash | None) -> None:
        self.cancel_triggers()
        while self._monitored:
            self._monitored.pop().inbox.remove_watcher(self.ref)
        if self._registered_as is not None:
            del registry.names[self._registered_as]
        self.mailbox.close(Down(registry.resolve(THIS_NODE, self.id), crash))

    def _actor_guarded(self, hook: Callable[..., None], *args: Any) -> Crash | None:
        try:
            hook(*args)
        except BaseException as error:
            return self.report(error, hook.__name__)
        return None

    def report(self, error: BaseException, message: str) -> Crash:
        """Log and record a crash. Call it yourself for one that the actor has fenced in."""
        summary = traceback.format_exception_only(error)[-1].strip()
        where = "".join(traceback.format_exception(error))
        crash = Crash(str(self), message, summary, where, time.time(), self.id)
        registry.recent_crashes.append(crash)
        log.error("%s", crash, exc_info=error)
        return crash

    # The hooks that pykka asks of a runtime.

    def _stop(self) -> None:
        self.exit()

    def _start_actor_loop(self) -> None:
        self.mailbox.jump_queue(Start())
        scheduler.wake(self)

    @staticmethod
    def _create_future() -> Future:
        return Future()

    def _create_actor_inbox(self) -> Mailbox:  # type: ignore[override]
        return Mailbox(self, self.mailbox_limit, self.mailbox_overflow)


_pykka_receive: Callable[[Any, Any], Any] = pykka.Actor._handle_receive
"""Handles pykka's stop and proxy messages, and passes the rest to `on_receive`."""
