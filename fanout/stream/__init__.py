"""A stream, from its publisher to its subscribers."""
