"""A viewer of HTTP Live Streaming, which asks for what a real player would."""
