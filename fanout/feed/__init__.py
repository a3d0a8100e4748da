"""A feed is what can be subscribed to: a stream itself, or its packaging in one format."""
