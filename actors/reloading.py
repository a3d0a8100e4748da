"""Switches running actors to a new version of their code."""

from time import monotonic

from msgspec import Struct

from actors import registry
from actors.actor import Actor, handles
from actors.code import Code


class Era(Struct):
    """An actor's time under one version."""

    version: int
    seconds: float
    cpu_seconds: float
    errors: int


class Switch:
    weight = 0  # it is no backlog


SWITCH = Switch()


class Reloadable[CodeType: Code](Actor):
    """If its own class comes from the code, the class is replaced too, under the same state."""

    def __init__(self, code: CodeType, name: str = "") -> None:
        super().__init__(name)
        self.code = code
        self.errors = 0
        """For the subclass to count: the faults of this version that it has survived."""
        self.previous_era: Era | None = None
        self._era_began = monotonic(), 0.0

    def on_code_change(self) -> None:
        """`self.code` is new: bring the state into the shape that it expects."""

    def era(self) -> Era:
        at, cpu = self._era_began
        return Era(self.code.version, monotonic() - at, self.cpu_seconds - cpu, self.errors)

    @handles(Switch)
    def _actor_switch(self, _: Switch) -> None:
        while self.code.successor is not None:
            self.previous_era, self.code = self.era(), self.code.successor
            self.errors, self._era_began = 0, (monotonic(), self.cpu_seconds)
            self.__class__ = self.code.class_like(type(self)) or type(self)
            self.on_code_change()


def switch[CodeType: Code](old: CodeType, new: CodeType) -> None:
    """Each actor that runs `old` switches before its next message, ahead of its backlog."""
    old.successor = new
    for actor in registry.actors.values():
        if isinstance(actor, Reloadable):
            actor.mailbox.jump_queue(SWITCH)
