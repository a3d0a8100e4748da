"""Frames, what they mean, and when they play."""
