import time


def until(condition, timeout=15, sleep=time.sleep):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        sleep(0.02)
    return result
