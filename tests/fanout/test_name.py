import pytest

from fanout.errors import PeerError
from fanout.feed.name import parse_name


@pytest.mark.parametrize(
    "pieces",
    [
        ("a", "b?k=v"),
        ("a/b?k=v", ""),
        ("a/b?k=v", "?k=v"),
        ("a?k=v", "b"),
        ("a/", "b?k=v "),
        ("a/_definst_", "b?k=v"),
    ],
)
def test_every_way_to_split_a_url_names_one_stream(pieces):
    assert parse_name(*pieces) == ("a/b", {"k": "v"})


@pytest.mark.parametrize("name", ["", "/?k=v", "x" * 256])
def test_a_missing_or_huge_name_is_refused(name):
    with pytest.raises(PeerError, match="name"):
        parse_name("", name)
