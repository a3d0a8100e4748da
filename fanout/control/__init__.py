"""The control socket's messages and client: how commands talk to a running server."""
