"""When a stream that has a fallback starts pushing."""

from tests.support.clients import Publisher, Viewer, numbers
from tests.support.waiting import until


def test_pushing_starts_with_the_first_publisher_and_continues_after_an_upgrade(serve, configured):
    target = serve("--workers", 1)
    config = f'[streams."live/show"]\nfallback = "live/backup"\npush = "{target.url()}"'
    server = configured(config, "--grace", 0.5)
    backup = Publisher(server, "backup").send_headers()
    backup.number = 1000
    backup.send_pictures(3)
    viewer = Viewer(server)
    assert numbers(viewer.pictures_up_to(1002)) == [1000, 1001, 1002]
    server.run("upgrade")
    assert "is on air" not in target.log
    assert [relay.role for relay in server.relays()] == ["fallback"]

    viewer.close()
    main = Publisher(server).send_headers()
    main.send_pictures(3)
    target.logs("live/show is on air")
    target_viewer = Viewer(target)
    assert numbers(target_viewer.pictures_up_to(2)) == [0, 1, 2]
    main.close()
    assert numbers(target_viewer.pictures_up_to(1002)) == [1000, 1001, 1002]

    # After `grace` without frames, there is no push connection and no handler state to hand over.
    backup.close()
    server.relay("idle")
    server.run("upgrade")
    backup = Publisher(server, "backup").send_headers()
    backup.number = 2000
    backup.send_pictures(3)
    until(lambda: target.log.count("live/show is on air") == 2)
    assert numbers(Viewer(target).pictures_up_to(2002)) == [2000, 2001, 2002]
