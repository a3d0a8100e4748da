import re
from concurrent.futures import ThreadPoolExecutor

from tests.deployment.fronts import Nginx
from tests.deployment.support import with_key
from tests.support import media
from tests.support.downloads import HlsPlayer, LivePublisher
from tests.support.waiting import until

FORWARDED = {"X-Forwarded-For": "192.0.2.1"}
TOKENS = """
    from fanout import Reject
    def on_play(request):
        if request.query.get("token") != "hush":
            raise Reject("no token")
"""


def cached(serve, front, *flags):
    server = serve("--caches", "127.0.0.1", "--workers", 1, *flags)
    LivePublisher(server, media.clip(seconds=30), server.url(f"live/{with_key(server)}"))
    server.logs("live/show is on air")
    return server, front(Nginx, server)


def test_the_cache_fetches_each_segment_once_over_connections_that_it_keeps(serve, front):
    server, nginx = cached(serve, front)
    players = [HlsPlayer(nginx, secure=secure) for secure in (False, True)]
    assert {player.url for player in players} == {"/live/show.hls/media.m3u8"}
    files = players[0].files(players[0].wait_for("#EXTINF", 2))
    with ThreadPoolExecutor(10) as pool:
        for path in files:
            responses = list(pool.map(nginx.get, [path] * 10))
            assert {(r.status, r.body) for r in responses} == {
                (200, server.get(path, **FORWARDED).body)
            }
    until(lambda: nginx.log.count(".m4s") == 10 * len(files))
    assert sorted(re.findall(r'"(\S+\.m4s)" 200 \d+ \w+ 200', nginx.log)) == sorted(files)
    assert server.actors("http")
    assert len(server.actors("viewer")) == 1


def test_the_cache_stores_nothing_protected_and_logs_no_token(serve, front, write):
    server, nginx = cached(serve, front, "--handlers", write(TOKENS))
    player = HlsPlayer(nginx, "/live/show.m3u8?token=hush")
    for path in [player.url, *player.files()] * 2:
        response = nginx.get(path)
        assert (response.status, response.headers["X-Cache"]) == (200, "MISS")
        assert nginx.get(path.partition("?")[0]).status == 403
    assert nginx.stored() == []
    server.stop()
    assert nginx.get(player.url).status == 502
    until(lambda: '" 502 ' in nginx.log)
    assert "hush" not in nginx.log
