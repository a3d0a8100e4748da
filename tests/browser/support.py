from tests.support import media
from tests.support.downloads import LivePublisher
from tests.support.waiting import until

SMALL, LARGE = (160, 120), (320, 180)
PICTURES = "video.getVideoPlaybackQuality().totalVideoFrames"
STATE = """({
    time: video.currentTime, ready: video.readyState, error: video.error?.message,
    buffered: Array.from(video.buffered, (_, n) => [video.buffered.start(n), video.buffered.end(n)])
})"""


def on_air(server, size=SMALL, name="live/show", without=None, **codecs):
    flv = media.clip(seconds=40, size=size, **codecs)
    publisher = LivePublisher(server, flv, server.url(name), without)
    until(lambda: server.top().streams)
    return publisher


def read(page, expression, selector="video"):
    return page.locator(selector).evaluate(f"video => {expression}")


def assert_plays(page, size, selector="video"):
    """Pictures of this size are being decoded, and time moves on. Sound alone has the size 0, 0."""

    def reach(condition):
        try:
            until(lambda: read(page, condition, selector), 25)
        except AssertionError:
            state = read(page, STATE, selector)
            raise AssertionError(f"{selector} never had {condition}: {state}") from None

    reach("video.videoWidth == {} && video.videoHeight == {}".format(*size))
    reach("video.readyState > video.HAVE_CURRENT_DATA")
    time, count = read(page, f"[video.currentTime, {PICTURES}]", selector)
    reach(f"video.currentTime > {time + 0.7}")
    if any(size):
        reach(f"{PICTURES} > {count + 10}")
