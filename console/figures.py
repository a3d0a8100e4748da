"""Numbers, short enough for a column."""

from collections.abc import Sequence
from datetime import datetime

BARS = "▁▂▃▄▅▆▇█"


def scaled(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if value < 999.5 or prefix == "G":
            break
        value /= 1000
    return (
        f"{value:.1f} {prefix}{unit}" if prefix and value < 9.95 else f"{value:.0f} {prefix}{unit}"
    )


def size(count: float) -> str:
    return scaled(count, "B")


def bitrate(bits: float) -> str:
    return scaled(bits, "bit/s")


def duration(seconds: float) -> str:
    if 0 < seconds < 0.00995:
        return f"{seconds * 1000:.1f} ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 99.5 else f"{seconds / 60:.0f} min"


def clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%H:%M:%S}"


def sparkline(values: Sequence[float], width: int, full_scale: float = 0) -> str:
    """The last values, from zero up to the largest or `full_scale`."""
    values = values[-width:]
    top = max([*values, full_scale]) or 1
    return "".join(BARS[round(value / top * (len(BARS) - 1))] for value in values).rjust(width)
