"""Writing streams to their viewers."""
