"""The process that owns the ports and supervises the rest. It carries no media."""
