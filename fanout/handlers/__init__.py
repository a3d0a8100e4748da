"""The operator's own Python rules, and reloading them."""
