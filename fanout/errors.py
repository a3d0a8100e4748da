"""Faults that are not ours, and so get a message and no traceback."""

FALLBACK_REFUSED = "the stream is on a fallback that on_play does not admit this viewer to"
UNLISTED_PROXY = "only the addresses in --proxies may send a PROXY header"


class PeerError(Exception):
    """A client broke the protocol or a limit. The text never quotes what it sent."""


class BusyError(PeerError):
    """The server has no room for this client now."""


class UserError(Exception):
    """The operator asked for something that cannot be done."""
