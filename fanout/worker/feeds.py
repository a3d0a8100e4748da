"""Makes the actor behind a feed's name."""

from actors import Actor
from fanout.context.context import Context
from fanout.feed.formats import RTMP, SEGMENTS, split_feed
from fanout.packaging.continuous import Continuous
from fanout.packaging.segmenter import Segmenter
from fanout.stream.stream import Stream


def make_feed(context: Context, feed: str) -> Actor:
    name, format = split_feed(feed)
    if format == RTMP:
        return Stream(name, context)
    return Segmenter(name, context.settings) if format == SEGMENTS else Continuous(name, format)
