"""Connections that the server makes itself: sources, origins and restreaming targets."""
