"""What a server holds, for tests that look for leaks."""

from pathlib import Path


def count_resources(server):
    """The descriptors and the connection count of each worker."""
    line = "__import__('actors').registry.names['writer'].context.gate.row[{}]"
    line = line.format("__import__('fanout.board').board.Column.CONNECTIONS")
    return [
        (
            len(list(Path(f"/proc/{server.worker_pid(worker)}/fd").iterdir())),
            int(server.evaluate(worker, line)),
        )
        for worker in range(2)
    ]
