"""Serving a stream's segments as HLS."""
