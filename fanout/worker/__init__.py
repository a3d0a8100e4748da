"""The processes that carry media, one per core."""
