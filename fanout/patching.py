"""Makes the standard library cooperative, in the server's processes only."""

import gevent.events
import gevent.monkey


def patch() -> None:
    # For each module, gevent would search all installed packages for plug-ins: half of a start.
    vars(gevent.events)["notify_and_call_entry_points"] = lambda event: None
    gevent.monkey.patch_all()
