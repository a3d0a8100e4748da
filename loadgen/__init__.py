"""Simulated viewers and publishers, their report, and the benchmark."""
