"""What an upgrade hands to new processes, and how an old worker packs it."""
