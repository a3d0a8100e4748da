import functools
import io
import subprocess
from pathlib import Path

from fanout.control.reports import StreamRow
from fanout.control.requests import Streams
from fanout.packaging.boxes import boxes
from fanout.packaging.codecs import CodecError
from tests.support import media, wire
from tests.support.programs import need
from tests.support.waiting import until


def files(folder):
    return sorted(path for path in folder.rglob("*Z.mp4") if path.is_file())


def box_types(path):
    types = []
    try:
        for type, _ in boxes(path.read_bytes()):
            types.append(type)
    except CodecError:
        types.append(b"free")  # one that is being written has no size yet
    return types


def fragments(folder):
    return sum(box_types(path).count(b"moof") for path in files(folder))


def completed(folder, count=1):
    """Waits until there are this many files, each with its index."""

    def found():
        paths = files(folder)
        return len(paths) == count and all(b"mfra" in box_types(path) for path in paths) and paths

    return until(found)


def publish(server, flv, name="live/show"):
    """All at once."""
    publisher = media.AvPublisher(server.url(name), flv)
    publisher.send()
    publisher.close()


def send_tags(publisher, *clips):
    """Unlike av, the scripted client can use any name, and change its codec headers."""
    for number, flv in enumerate(clips):
        at = 13
        while at < len(flv):
            size, time = int.from_bytes(flv[at + 1 : at + 4]), int.from_bytes(flv[at + 4 : at + 7])
            if flv[at] in (wire.AUDIO, wire.VIDEO):
                body = flv[at + 11 : at + 11 + size]
                publisher.send(publisher.frame(flv[at], time + 4080 * number, body))
            at += size + 15
    publisher.sync()
    publisher.close()


def play(source):
    return (
        _play_bytes(source) if isinstance(source, bytes) else media.AvViewer(str(source)).finish()
    )


@functools.cache
def _play_bytes(data):
    return media.AvViewer(io.BytesIO(data)).finish()


def pictures(*sources):
    return [checksum for source in sources for checksum, _ in play(source).pictures]


def assert_ffmpeg_decodes(source):
    command = [need("ffmpeg"), "-v", "warning", "-xerror", "-i", source, "-f", "framecrc", "-"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return sum(not line.startswith("#") for line in result.stdout.splitlines())


def states(server):
    return {row.name: row.recording for row in server.ask(Streams(), list[StreamRow])}


def diagnosis(server, words):
    def found():
        return [each for each in server.top().diagnoses if words in each.text]

    return until(found)[0]


def disk_processes(server):
    """By their pids."""
    return [
        int(pid)
        for worker in server.children()
        for pid in Path(f"/proc/{worker}/task/{worker}/children").read_text().split()
    ]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except FileNotFoundError, ProcessLookupError:
        return True


def start_cutting(server, worker):
    """Has this worker cut live/show into segments, as an HLS viewer there would."""
    server.plant(worker, "from fanout.hls.shelf import Shelf; Shelf('live/show').launch()")
    server.only("packager")
    server.only("stream")
    server.settle()
