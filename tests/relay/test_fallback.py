import io
from itertools import groupby

import pytest

from tests.support import media
from tests.support.clients import Publisher, Viewer, numbers
from tests.support.waiting import until

BACKUP = '[streams."live/show"]\nfallback = "live/backup"\n'


@pytest.mark.parametrize("size", [(160, 120), (320, 180)])
def test_a_decoding_viewer_sees_encoder_slate_encoder(configured, tmp_path, size):
    live, slate = media.clip(), media.clip(seconds=1, size=size, picture="smptebars")
    (tmp_path / "slate.flv").write_bytes(slate)
    server = configured(BACKUP + '[streams."live/backup"]\nsource = "slate.flv"\non_demand = true')
    own = {checksum for checksum, _ in media.AvViewer(io.BytesIO(live)).finish().pictures}
    first = media.AvPublisher(server.url(), live)
    first.send(until_ms=900)
    urls = [server.url(), *(server.http(f"live/show.{format}") for format in ("flv", "ts", "mp4"))]
    viewers = [media.AvViewer(url) for url in urls]
    until(lambda: server.top().viewers == 4)

    def scenes(viewer):
        runs = groupby(checksum in own for checksum, _ in viewer.pictures)
        return [(is_live, len(list(pictures))) for is_live, pictures in runs]

    first.send()
    first.close()

    def is_well_into_the_slate(viewer):
        *before, (is_live, count) = scenes(viewer) or [(True, 0)]
        return not is_live and count > 30 and sum(n for live, n in before if live) > 50

    until(lambda: all(map(is_well_into_the_slate, viewers)), 30)
    slates = {viewer: len(scenes(viewer)) - 1 for viewer in viewers}
    second = media.AvPublisher(server.url(), live)
    second.send()
    second.close()
    until(lambda: all(scenes(v)[at:][1:2] == [(True, 100)] for v, at in slates.items()), 30)
    for viewer, at in slates.items():
        viewer.stop_after(0)
        assert [is_live for is_live, _ in scenes(viewer)][at - 1 : at + 2] == [True, False, True]


def test_a_silent_encoder_gives_way_to_its_backup_and_returns_at_a_key_frame(configured):
    server = configured(BACKUP)
    main, backup = Publisher(server).send_headers(), Publisher(server, "backup").send_headers()
    backup.number = 1000
    backup.send_pictures(13)
    main.send_pictures(5)
    viewer = Viewer(server)
    assert numbers(viewer.pictures_up_to(1012))[-3:] == [1010, 1011, 1012]
    assert (server.relay("up").role, server.relay("up").peer) == ("fallback", "live/backup")
    main.send_pictures(3)
    main.sync()
    backup.send_pictures(1)
    assert numbers([viewer.frame()]) == [1013]
    main.send_pictures(4)
    assert numbers([viewer.frame(), viewer.frame()]) == [10, 11]
