"""A feed's name, which is its stream's name and its format."""

RTMP, SEGMENTS = "rtmp", "segments"
CONTINUOUS = ("flv", "ts", "mp4")


def feed_of(name: str, format: str) -> str:
    return name if format == RTMP else f"{name}?{format}"  # no stream's name has a "?"


def split_feed(feed: str) -> tuple[str, str]:
    name, _, format = feed.partition("?")
    return name, format or RTMP
