from tests.deployment.fronts import Haproxy
from tests.deployment.support import with_key
from tests.support.clients import Viewer, numbers
from tests.support.peers import free_port
from tests.support.waiting import until


def test_viewers_of_two_edges_behind_haproxy_outlast_their_origin(serve, front):
    address = f"127.0.0.1:{free_port()}"
    origin_flags = ("--rtmp", address, "--proxies", "127.0.0.9", "--workers", 1)
    origin = serve(*origin_flags)
    edge_flags = ("--origin", f"rtmp://{address}", "--proxies", "127.0.0.9")
    edges = [serve(*edge_flags, "--small-audience", 0) for _ in range(2)]
    haproxy = front(Haproxy, origin, edges)
    viewers = [Viewer(haproxy) for _ in range(12)]

    def assert_all_get_pictures_from(origin, first):
        publisher = haproxy.publisher(with_key(origin)).send_headers()
        publisher.number = first
        publisher.send_pictures(5)
        for viewer in viewers:
            got = numbers(viewer.pictures_up_to(first + 4))
            assert got[-5:] == list(range(first, first + 5))
        until(lambda: len(origin.actors("viewer")) == 2)
        assert [len(edge.actors("origin")) for edge in edges] == [1, 1]
        assert [len(edge.actors("viewer")) for edge in edges] == [6, 6]

    assert_all_get_pictures_from(origin, 0)
    origin.process.kill()
    until(lambda: haproxy.status_of("origin", "publish").startswith("DOWN"))
    assert_all_get_pictures_from(serve(*origin_flags), 100)
