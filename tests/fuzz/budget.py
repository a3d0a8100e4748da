"""Fails an input that costs out of proportion to its length."""

import time
import tracemalloc

BASE_BYTES, BYTES_PER_BYTE = 192 << 10, 400
"""The base covers the traceback from the deepest AMF value. One byte can be a whole message."""
BASE_SECONDS, SECONDS_PER_BYTE = 0.1, 0.0005
"""Of CPU time, with every branch and allocation traced."""


def within_memory(target):
    def run(data):
        assert tracemalloc.is_tracing()
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        target(data)
        peak = tracemalloc.get_traced_memory()[1] - before
        assert peak <= BASE_BYTES + BYTES_PER_BYTE * len(data), f"it allocated {peak} bytes"

    return run


def within_time(target):
    def seconds(data):
        began = time.thread_time()
        target(data)
        return time.thread_time() - began

    def run(data):
        limit = BASE_SECONDS + SECONDS_PER_BYTE * len(data)
        # A second try tells a slow input from a garbage collection.
        assert seconds(data) <= limit or seconds(data) <= limit, f"it took over {limit:.2f} s"

    return run
