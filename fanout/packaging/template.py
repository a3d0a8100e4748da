"""Has av learn a lineup's codec parameters, from a tiny FLV file with one frame of each track."""

import functools
import io
import time

import av
import av.container
import gevent.util
from gevent.threadpool import ThreadPool

from actors.scheduler import scheduler
from fanout.media.frame import VIDEO, Frame
from fanout.media.tags import read_tag
from fanout.packaging import flv
from fanout.packaging.codecs import CodecError
from fanout.packaging.frame_size import check_frame_size
from fanout.packaging.lineup import Lineup

CARRIED = {
    "MPEG-TS": {"h264", "hevc", "aac", "mp3", "opus", "ac3", "eac3"},
    "MP4": {"h264", "hevc", "av1", "vp9", "aac", "mp3", "opus", "flac", "ac3", "eac3"},
}


def open_template(lineup: Lineup, format: str) -> av.container.OutputContainer:
    """One that only holds the streams. Raises CodecError. It waits while av decodes."""
    for kind, first in lineup.firsts.items():
        if (codec := read_tag(kind, first.data).codec) not in CARRIED[format]:
            track = "video" if kind == VIDEO else "audio"
            raise CodecError(f"{format} cannot carry this stream's {codec} {track}")
    frames = flv.pack_tags(Frame(kind, 0, first.data) for kind, first in lineup.firsts.items())
    file = io.BytesIO(flv.file_header(lineup) + flv.header_tags(lineup) + frames)
    opened, cpu_seconds = _thread().apply(_open_and_measure, (file, lineup))
    if (actor := scheduler.current) is not None:
        actor.cpu_seconds += cpu_seconds
    if not isinstance(opened, av.container.OutputContainer):
        cause = getattr(opened, "strerror", opened)
        raise CodecError(f"the stream's first frames cannot be read: {cause}")
    return opened


def _open_and_measure(file: io.BytesIO, lineup: Lineup) -> tuple[object, float]:
    """Returns the template or the error, and the CPU time of this thread."""
    start_time = time.thread_time()
    opened = gevent.util.wrap_errors((av.FFmpegError, ValueError), _open)(file, lineup)
    return opened, time.thread_time() - start_time


def _open(file: io.BytesIO, lineup: Lineup) -> av.container.OutputContainer:
    """The input keeps megabytes of decoder state, so only copies of its streams stay."""
    check_frame_size(lineup)
    holder = av.open(io.BytesIO(), "w", format="mp4")
    with av.open(file, "r", format="flv") as source:
        for stream in (*source.streams.video[:1], *source.streams.audio[:1]):
            holder.add_stream_from_template(stream, opaque=True)
    return holder


@functools.cache
def _thread() -> ThreadPool:
    return ThreadPool(1, idle_task_timeout=-1)
