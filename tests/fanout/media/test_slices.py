import pytest

from fanout.media.slices import is_key_picture
from tests.support import media
from tests.support.wire import nal_units


@pytest.mark.parametrize(("encoder", "codec"), [("libx264", "h264"), ("libx265", "hevc")])
def test_the_slices_of_a_real_encoder_agree_with_its_flags(encoder, codec):
    packets = media.packets(media.clip(encoder, "aac"))["video"]
    verdicts = [is_key_picture(codec, packet.data, 0) for packet in packets]
    assert verdicts == [packet.is_key for packet in packets]


@pytest.mark.parametrize(
    ("data", "verdict"),
    [
        (nal_units(b"", b"\x09\xf0", b"\x65\x88"), True),
        (nal_units(b"\6\6\1\x80", b"\x41\x9a"), True),
        (nal_units(b"\x41\x88"), None),
        (nal_units(b"\x67sps", b"\x68pps"), None),
        (b"\0\2\x41\x9a", None),
    ],
    ids=["idr", "recovery point", "intra", "no slice", "short lengths"],
)
def test_only_clear_cases_are_settled(data, verdict):
    assert is_key_picture("h264", data, 0) is verdict
