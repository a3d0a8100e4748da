"""One client's session never fails an upgrade, and a fault of the new code never closes all."""

import contextlib
import os
import signal
import socket
import threading

import pytest

from fanout.control.reports import Upgraded
from fanout.control.requests import Kick, Upgrade
from fanout.errors import UserError
from tests.support.clients import Publisher, Viewer, numbers
from tests.support.waiting import until
from tests.upgrade.test_handover import descriptors, upgrade

GATE = "next(a for a in actors.values() if a.kind == 'writer').context.gate"
COUNT_CONNECTION = "context.gate.count(self.host, 1)"
INJECT_EXPORT_FAULTS = """
    import msgspec
    by_host = {getattr(actor, "host", None): actor for actor in actors.values()}
    by_host["127.0.0.2"].save = lambda: 1 / 0
    invalid = msgspec.structs.replace(by_host["127.0.0.3"].save(), address=7)
    by_host["127.0.0.3"].save = lambda: invalid
    by_host["127.0.0.5"].state.query = {"unencodable": object()}
    by_host["127.0.0.6"].client.is_proxied = "not a bool"
"""


def connect_http(server, source="127.0.0.1"):
    sock = socket.create_connection(("127.0.0.1", server.http_port), 20, (source, 0))
    server.clients.append(sock)
    return sock


def get_health_status(sock):
    sock.sendall(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    return sock.recv(4096)[9:12]


def test_a_session_that_cannot_be_exported_decoded_or_restored_is_closed_alone(install, serve):
    server = serve("--workers", 1, may_crash=True)
    publisher, viewer, healthy = Publisher(server), Viewer(server), connect_http(server)
    assert get_health_status(healthy) == b"200"
    descriptor_count = descriptors(server)
    faulty = [connect_http(server, f"127.0.0.{number}") for number in (2, 3, 4)]
    assert [get_health_status(sock) for sock in faulty] == [b"200"] * 3
    faulty_rtmp = Viewer(server, source="127.0.0.5"), Publisher(server, "b", source="127.0.0.6")
    server.plant(0, INJECT_EXPORT_FAULTS)
    fault = f"{COUNT_CONNECTION}; assert self.host != '127.0.0.4', 'injected'"
    install("fanout/public/connection.py", COUNT_CONNECTION, fault)
    assert "closed 5 sessions that could not be restored" in upgrade(server)
    assert [sock.recv(1) for sock in faulty] == [b""] * 3
    for client in faulty_rtmp:
        client.wait_for_close()
    publisher.send_pictures(2)
    assert numbers(viewer.pictures_up_to(1)) == [0, 1]
    assert get_health_status(healthy) == b"200"
    for cause in ("ZeroDivisionError", "exchange.address", "injected", "live/b is off air"):
        server.logs(cause)
    assert server.log.count("the upgrade closed a session") == 5
    column = "__import__('fanout.board').board.Column.CONNECTIONS"
    assert server.evaluate(0, f"{GATE}.row[{column}]") == "3\n"
    until(lambda: descriptors(server) <= descriptor_count)


def test_new_code_that_cannot_restore_a_type_of_session_fails_the_upgrade(install, serve):
    server = serve("--workers", 1, may_crash=True)
    publisher, viewers = Publisher(server), [Viewer(server) for _ in range(3)]
    faults = [
        ("fanout/connection/state.py", "    take: int | None", "    take: bytes | None", "take"),
        ("fanout/connection/viewer.py", "self._plays_on = False", "1 / 0", "ZeroDivisionError"),
    ]
    for path, old, new, cause in faults:
        install(path, old, new)
        with pytest.raises(UserError, match=f"{cause}.*the old code keeps serving"):
            server.ask(Upgrade(), Upgraded, 60)
        install(path, old, old)
    publisher.send_pictures(1)
    assert numbers([viewer.frame() for viewer in viewers]) == [0, 0, 0]


def test_clients_that_send_without_a_pause_do_not_prevent_an_upgrade(serve):
    server, is_done = serve(), threading.Event()
    publisher = Publisher(server)
    server.plant_everywhere("""
        import time, fanout.feed.locator as locator, fanout.feed.messages as messages
        def delay_lookups(handlers=locator.Locator._handlers, key=messages.Find, sleep=time.sleep):
            original = handlers[key]
            handlers[key] = lambda actor, find: sleep(0.005) or original(actor, find)
        delay_lookups()
    """)

    def send_requests(sock):
        while not is_done.is_set():
            sock.sendall(b"HEAD /live/none.flv HTTP/1.1\r\nHost: localhost\r\n\r\n")
            statuses.add(sock.recv(4096)[9:12])

    def send_frames():
        with contextlib.suppress(OSError):
            while not is_done.is_set():
                publisher.send_pictures(20, size=20_000)

    statuses = set()
    threads = [threading.Thread(target=send_frames)]
    for _ in range(12):
        threads.append(threading.Thread(target=send_requests, args=[connect_http(server)]))
    for thread in threads:
        thread.start()
    try:
        assert "took over 13 connections" in upgrade(server)
    finally:
        is_done.set()
        for thread in threads:
            thread.join()
    publisher.sync()
    assert statuses == {b"404"}


def test_actor_ids_are_not_reused_by_a_new_worker_an_upgrade_or_a_restart(serve):
    server, old_ids = serve("--workers", 1, may_crash=True), set()

    def assert_ids_are_new(server):
        Viewer(server)
        server.only("viewer")
        ids = {row.id for row in server.top(limit=1000).actors if row.worker == 0}
        assert not ids & old_ids
        for old_id in old_ids:
            with pytest.raises(UserError, match="no such actor"):
                server.ask(Kick(old_id), str)
        old_ids.update(ids)

    assert_ids_are_new(server)
    os.kill(old_pid := server.worker_pid(0), signal.SIGKILL)
    until(lambda: old_pid not in server.children() and server.actors("writer"))
    assert_ids_are_new(server)
    server.clients.pop().close()
    master_id = server.only("reloader").id
    upgrade(server)
    assert_ids_are_new(server)
    with pytest.raises(UserError, match="no such actor"):
        server.ask(Kick(master_id), str)
    server.stop()
    assert_ids_are_new(serve("--workers", 1))
