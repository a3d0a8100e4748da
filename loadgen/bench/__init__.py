"""Fanout and its peers under the same loads, with loadgen as the meter."""
