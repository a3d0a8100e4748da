"""`on_play` also decides on the name of a stream's fallback."""

import pytest

from tests.support import media
from tests.support.clients import Publisher, Viewer, numbers
from tests.support.downloads import Download, HlsPlayer, LivePublisher
from tests.support.waiting import until
from tests.upgrade.test_handover import upgrade

CHAIN = """
    [streams."live/show"]
    fallback = "live/backup"
    [streams."live/backup"]
    fallback = "live/private"
"""
STAFF_ONLY = """
    from fanout import Reject
    def on_play(request):
        if request.name == "live/private" and "staff" not in request.query:
            raise Reject("staff only")
"""


@pytest.mark.parametrize("is_added_by_reload", [False, True])
def test_a_refused_fallback_is_withheld_until_the_publisher_returns(
    configured, write, is_added_by_reload
):
    server = configured("" if is_added_by_reload else CHAIN, "--handlers", write(STAFF_ONLY))
    main, private = Publisher(server).send_headers(), Publisher(server, "private").send_headers()
    private.number = 1000
    main.send_pictures(2, sound=True)
    public, staff = Viewer(server), Viewer(server, "show?staff")
    public_flv = Download(server, "/live/show.flv")
    public_flv.flv_tracks()
    assert numbers(public.pictures_up_to(1)) == numbers(staff.pictures_up_to(1)) == [0, 1]
    if is_added_by_reload:
        write(CHAIN, "fanout.toml")
        server.run("reload")
    else:
        upgrade(server)
    main.close()
    private.send_pictures(11, sound=True)
    assert numbers(staff.pictures_up_to(1010))[-1] == 1010
    response = until(lambda: (one := server.get("/live/show.flv", "HEAD")).status != 200 and one)
    assert response.status == 403
    late = Viewer(server)
    returned = Publisher(server).send_headers()
    returned.number = 10
    returned.send_pictures(2, sound=True)
    assert numbers(public.pictures_up_to(11)) == numbers(late.pictures_up_to(11)) == [10, 11]
    assert numbers(public_flv.flv_pictures_up_to(11)) == [0, 1, 10, 11]


def test_a_refused_fallback_ends_a_viewer_after_grace_and_hides_its_segments(configured, write):
    server = configured(CHAIN, "--handlers", write(STAFF_ONLY), "--grace", 2)
    LivePublisher(server, media.clip(seconds=40), server.url("live/private"))
    server.logs("live/private is on air")
    staff = HlsPlayer(server, "/live/show.m3u8?staff=1")
    public_url, viewer = staff.url.replace("staff=1&", ""), Viewer(server)
    assert [server.get(url).status for url in ("/live/show.m3u8", public_url)] == [403, 403]
    query = public_url.partition("?")[2]
    for path in staff.files():
        assert server.get(path).status == 200
        assert server.get(f"{path.partition('?')[0]}?{query}").status == 403
    assert viewer.status()["code"] == "NetStream.Play.UnpublishNotify"
    assert not [message for message in viewer.seen if message.type in (8, 9, 18)]
    LivePublisher(server, media.clip(seconds=40))
    until(lambda: server.get(public_url).status == 200)
    public = HlsPlayer(server)
    assert {server.get(path).status for path in public.files()} == {200}
