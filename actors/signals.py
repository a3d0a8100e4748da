"""What the runtime tells actors about each other."""

from msgspec import Struct

from actors.ref import Ref


class Crash(Struct):
    """Which actor failed, on which message, and where.

    A message is named by its type alone, because its fields may hold secrets.
    """

    actor: str
    message: str
    error: str
    traceback: str = ""
    at: float = 0.0
    number: int = 0

    def __str__(self) -> str:
        return f"{self.actor} crashed on {self.message}: {self.error}"


class Down(Struct):
    """A monitored actor has ended. `crash` is None after a normal stop."""

    ref: Ref
    crash: Crash | None = None
