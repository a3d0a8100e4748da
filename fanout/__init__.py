"""A live-streaming server built on actors. What handlers need is imported from here."""

from fanout.handlers.api import Frame, Reject, Request, Stream, Viewer

__all__ = ["Frame", "Reject", "Request", "Stream", "Viewer"]
