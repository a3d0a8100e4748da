"""Writes streams to files. Only the disk process ever touches the disk."""
