"""What a worker's Archivist is told."""

from msgspec import Struct


class Choices(Struct):
    """The operator's starts and stops by stream, which win over the patterns."""

    by_stream: dict[str, bool]


class Reconfigured(Struct):
    pass


class Close(Struct):
    """The server is stopping. The answer comes once the files are complete."""

    timeout: float
