import contextlib
import itertools
from http.client import HTTPConnection

from tests.support import wire
from tests.support.clients import Publisher
from tests.support.downloads import Download
from tests.support.waiting import until
from tests.support.wire import VIDEO


def make_nal_unit(header, *fields):
    """A `str` field is literal bits, and an `int` is an Exp-Golomb code."""
    bits = "".join(
        field if isinstance(field, str) else f"{field + 1:0{2 * (field + 1).bit_length() - 1}b}"
        for field in (*fields, "1")
    )
    bits += "0" * (-len(bits) % 8)
    return bytes([header]) + int(bits, 2).to_bytes(len(bits) // 8)


def make_h264_tags(width, height):
    """A sequence header, and a key frame that has only its first macroblocks."""
    size = width // 16 - 1, height // 16 - 1
    sps = make_nal_unit(0x67, f"{0x42003E:024b}", 0, 0, 2, 1, "0", *size, "1100")
    pps = make_nal_unit(0x68, 0, 0, "00", 0, 0, 0, "000", 0, 0, 0, "000")
    idr = make_nal_unit(0x65, 0, 7, 0, "0000", 0, "00", 0, *[3, 0, 0, "1"] * 20)
    record = b"\1%b\xff\xe1%b%b\1%b%b" % (
        sps[1:4],
        len(sps).to_bytes(2),
        sps,
        len(pps).to_bytes(2),
        pps,
    )
    return b"\x17\0\0\0\0" + record, b"\x17\1\0\0\0" + wire.nal_units(idr)


def test_a_frame_above_the_pixel_limit_is_not_decoded(serve):
    server, statuses = serve("--workers", 1), {}
    for name, size in {"large": (8192, 4352), "oversized": (16000, 16000)}.items():
        publisher = Publisher(server, name)
        publisher.send(b"".join(publisher.frame(VIDEO, 0, tag) for tag in make_h264_tags(*size)))
        publisher.sync()
        with contextlib.closing(HTTPConnection("127.0.0.1", server.http_port, 20)) as connection:
            connection.request("GET", f"/live/{name}.mp4")
            statuses[name] = connection.getresponse().status
    assert statuses == {"large": 200, "oversized": 406}
    server.logs("16000x16000 exceeds 35651584 pixels")


def test_costly_header_changes_are_refused_and_fail_no_upgrade(serve):
    server = serve("--workers", 1)
    publisher, variants = Publisher(server), [make_h264_tags(8192, h) for h in (4352, 4336)]

    def send_gops(indexes):
        for index in indexes:
            tags = variants[index % 2]
            publisher.send(b"".join(publisher.frame(VIDEO, 2000 * index, tag) for tag in tags))

    send_gops([0])
    Download(server, "/live/show.mp4")
    send_gops(range(1, 200))
    server.logs("the stream's codec headers change too often")
    assert "upgraded" in server.run("upgrade")


def test_packaging_resumes_once_the_header_changes_have_stopped(serve):
    server = serve("--workers", 1)
    publisher, timestamps = Publisher(server), itertools.count(0, 2000)

    def send_gop(height):
        time = next(timestamps)
        publisher.send(
            b"".join(publisher.frame(VIDEO, time, tag) for tag in make_h264_tags(4096, height))
        )
        publisher.sync()

    send_gop(2160)
    Download(server, "/live/show.mp4")
    for height in [2176, 2160] * 100:
        send_gop(height)
    server.logs("the stream's codec headers change too often")
    until(lambda: send_gop(2160) or server.get("/live/show.mp4", "HEAD").status == 200, 30)
