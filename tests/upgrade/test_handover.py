import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from fanout.control.reports import Draining
from fanout.control.requests import Drain
from loadgen.usage import family
from tests.support import media, wire
from tests.support.clients import Client, Publisher, Viewer, numbers, refusal
from tests.support.crowd import Crowd
from tests.support.downloads import Download, HlsPlayer
from tests.support.terminal import Terminal
from tests.support.waiting import until

SLOW_TO_SEAT = "self._open_doors(); __import__('time').sleep(0.2)"


def descriptors(server):
    return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in family(server.process.pid))


def upgrade(server, *flags):
    (old,) = server.masters()
    said = server.run("upgrade", *flags)
    until(lambda: len(masters := server.masters()) == 1 and masters != [old])
    server.wait_for_slow_workers()
    return said


def test_a_connection_that_was_open_before_meets_the_new_code(install, serve):
    server = serve()
    publisher, viewer, before = Publisher(server), Viewer(server), server.children()
    publisher.send_pictures(3)
    viewer.pictures_up_to(2)
    install("fanout/connection/rtmp_viewer.py", '"Paused."', '"Paused by new code."')
    hang_up = f"__import__('os').kill({server.process.pid}, {signal.SIGHUP}); print("
    install("fanout/preflight.py", "print(", hang_up)
    assert "2 workers took over 2 connections" in upgrade(server)
    server.logs("reloaded")
    publisher.send_pictures(3)
    assert [picture.time for picture in viewer.pictures_up_to(5)] == [120, 160, 200]
    viewer.call("pause", True)
    assert viewer.status()["description"] == "Paused by new code."
    assert server.process.poll() is None
    assert not before.keys() & server.children().keys()
    server.process.terminate()
    assert server.process.wait(20) == 0
    assert not Path(server.control).exists()


def test_everything_moves_in_the_middle_of_a_chunk_a_handshake_or_a_request(serve, write):
    handlers = write("""
        import os, time
        def on_play(request):
            print("asked", request.query)
            while "wait" in request.query and not os.path.exists(__file__ + ".go"):
                time.sleep(0.02)
    """)
    server = serve("--handlers", handlers, "--handler-timeout", 60, "--max-lag", 60)
    server.plant_everywhere("""
        import fanout.connection.greeter as greeter, fanout.http.connection as http
        greeter.HANDSHAKE_TIMEOUT = http.REQUEST_TIMEOUT = 60  # the new code may be slow to start
    """)
    publisher = Publisher(server).send_headers()
    publisher.send_pictures(1, sound=True)
    slow, slow_flv = Viewer(server, receive_buffer=4096), Download(server, "/live/show.flv", 4096)
    server.settle()
    data = publisher.pictures(40, size=50_000, sound=True)
    publisher.send(data[:-20_001])
    waiting, command = Client(server), wire.command("createStream", 7, None)
    waiting.call("play", "show?wait=1")
    slow.send(command[:9])
    shy = socket.create_connection(("127.0.0.1", server.port), 20)
    shy.sendall(b"\3" + bytes(100))
    browser = socket.create_connection(("127.0.0.1", server.http_port), 20)
    browser.sendall(
        b"GET /healthz HTTP/1.1\r\n\r\n"
        b"GET /live/none.flv?wait=2 HTTP/1.1\r\nHost: localhost\r\n\r\nGET /heal"
    )
    server.logs("'wait': '1'")
    server.logs("'wait': '2'")
    upgrade(server)
    Path(f"{handlers}.go").touch()
    publisher.send(data[-20_001:])
    slow.send(command[9:])
    assert numbers(slow.pictures_up_to(40)) == list(range(41))
    assert any(message.type == wire.COMMAND for message in slow.seen[-85:]) or slow.result()
    slow_flv.flv_tracks()
    assert numbers(slow_flv.flv_pictures_up_to(40)) == list(range(41))
    assert waiting.status()["level"] == "status"
    with shy, browser:
        shy.sendall(bytes(1436))
        assert shy.recv(1) == b"\3"
        browser.sendall(b"thz HTTP/1.1\r\nConnection: close\r\n\r\n")
        answers = browser.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [answer[:3] for answer in answers] == [b"200", b"404", b"200"]


def test_what_waits_for_a_stream_goes_on_waiting(install, serve, configured, write):
    other = serve("--workers", 1)
    handlers = write("""
        import os, time
        def on_publish(request):
            print("asked", request.query)
            while "wait" in request.query and os.getpid() == int(request.query["wait"]):
                time.sleep(0.02)
        on_play = on_publish
    """)
    server = configured(
        f"""
        handlers = "{handlers}"
        handler_timeout = 60
        grace = 3
        [streams."live/show"]
        [streams."live/pulled"]
        source = "{other.url("live/far")}"
        on_demand = true
        [streams."live/over"]
        push = ["{other.url("live/back")}"]
    """,
        "--workers",
        1,
    )
    install("fanout/worker/heir.py", "self._open_doors()", SLOW_TO_SEAT)
    old = server.worker_pid(0)
    Publisher(other, "far").send_headers().send_pictures(1)
    over = Publisher(server, "over").send_headers()
    over.send_pictures(1)
    server.relay("up", "live/over")
    late = Client(server)
    late.call("publish", f"show?wait={old}")
    with socket.create_connection(("127.0.0.1", server.http_port), 20) as browser:
        browser.sendall(b"HEAD /live/pulled.flv?wait=%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % old)
        until(lambda: server.log.count("'wait'") == 2)
        over.close()
        upgrade(server)
        assert browser.recv(12) == b"HTTP/1.1 200"
    assert late.status()["code"] == "NetStream.Publish.Start"
    assert "live/show is off air" not in server.log
    server.relay("idle", "live/over")


def test_every_format_and_the_recording_lose_no_frame(serve, tmp_path):
    server = serve("--small-audience", 0, "--grace", 2, "--record", tmp_path, "--serve-recordings")
    flv = media.clip(seconds=8)
    publisher = media.AvPublisher(server.url(), flv)
    publisher.send(until_ms=900)
    formats = ("flv", "ts", "mp4", "m3u8")
    urls = [server.url(), *(server.http(f"live/show.{format}") for format in formats)]
    viewers = [media.AvViewer(url, live_start_index="0") for url in urls]
    until(lambda: server.top().viewers == 5)
    publisher.send(until_ms=2500)
    player = HlsPlayer(server)
    before = player.wait_for("#EXTINF", 2)
    upgrade(server, "--workers", 3)
    assert player.playlist() == before
    publisher.send(until_ms=4300)
    upgrade(server, "--workers", 1)
    until(lambda: all(len(viewer.pictures) > 60 for viewer in viewers))
    publisher.send()
    publisher.close()
    assert "DISCONTINUITY\n" not in player.wait_for("ENDLIST")
    (file,) = tmp_path.rglob("*.mp4")
    for viewer in [*viewers, media.AvViewer(str(file))]:
        media.assert_plays_the_end_of(viewer.finish(), flv)
        assert len(viewer.pictures) == 200


def test_a_download_of_a_recording_goes_on(serve, tmp_path):
    server = serve("--record", tmp_path, "--serve-recordings", "--workers", 1)
    publisher = media.AvPublisher(server.url(), media.clip(size=(1280, 720), seconds=2))
    publisher.send()
    publisher.close()
    file = until(lambda: [f for f in tmp_path.rglob("*.mp4") if b"mfro" in f.read_bytes()[-16:]])[0]
    download = Download(server, f"/live/show.rec/{file.name}", 4096)
    upgrade(server)
    assert download.response.read() == file.read_bytes()


def test_the_number_of_workers_changes_and_nothing_leaks(serve, write):
    # Some frame is always on its way from one worker to another.
    handlers = write("""
        import time
        def on_frame(stream, frame):
            turn = stream.state["turn"] = stream.state.get("turn", 2 * int(stream.name[-1])) + 1
            time.sleep(0.15 * (turn % 12 == 0))
            return frame
    """)
    server = serve("--workers", 1, "--handlers", handlers, "--small-audience", 0)
    crowd = Crowd(server, 6)
    audience = [Viewer(server, "s0") for _ in range(40)]
    before = descriptors(server), len(family(server.process.pid))
    upgrade(server)
    until(lambda: (descriptors(server), len(family(server.process.pid))) == before)
    for workers in (3, 2):
        upgrade(server, "--workers", workers)
        everyone = set(range(workers))
        assert {row.worker for row in server.actors("viewer") if row.name == "live/s0"} == everyone
        assert all(refusal(server) is None for _ in range(20))
    assert "NOT changed until a restart: workers" in server.run("reload")
    crowd.assert_nothing_was_lost()
    for viewer in audience:
        got = numbers(viewer.pictures_up_to(crowd.publishers[0].number - 1))
        assert got == list(range(got[0], crowd.publishers[0].number))


def test_handlers_and_the_operators_choices_stay_and_the_console_comes_back(serve, write, tmp_path):
    text = """
        from collections import Counter
        def on_stream_start(stream): print("started")
        def on_viewer_stop(viewer): print("viewer left")
        def on_frame(stream, frame):
            stream.state.setdefault("seen", Counter())[frame.kind, VERSION] += 1
            print(dict(stream.state["seen"]))
            return frame
        VERSION = 1
    """
    server = serve("--handlers", write(text))
    publisher, viewer = Publisher(server), Viewer(server)
    write(text.replace("= 1\n    ", "= 2\n    ").replace("+= 2", "+= 1"))
    server.run("reload")
    write("what is on the disk is not what runs")
    publisher.send_pictures(1)
    Publisher(server, "banned")
    server.run("kick", "live/banned", "--block", 600)
    server.run("drain", "--notice", 0)
    console = Terminal(tmp_path, "console", "--control", server.control)
    try:
        console.shows("1 viewer")
        upgrade(server, "--workers", 3)
        console.shows("worker 2", "1 viewer", "Draining")
    finally:
        console.close()
    publisher.send_pictures(1)
    server.logs("{('video', 2): 2}")
    assert numbers(viewer.pictures_up_to(1)) == [0, 1]
    assert (server.log.count("started"), server.log.count("viewer left")) == (2, 0)
    assert "blocked" in Publisher(server, "banned").answer["description"]
    assert "draining" in refusal(server)
    assert "v1" in server.run("rollback")


def test_a_waiting_drain_counts_the_viewers_who_have_just_moved(serve):
    server = serve()
    Viewer(server)
    server.ask(Drain("begin", 0), Draining)
    until(lambda: server.top().viewers)
    upgrade(server)
    draining = server.ask(Drain("ask"), Draining)
    assert (draining.is_on, draining.viewers, draining.is_over) == (True, 1, False)


def test_new_handlers_stay_on_probation(install, serve, write):
    install("fanout/master/reloader.py", "PROBATION = 10.0", "PROBATION = 100.0")
    server = serve("--workers", 1, "--handlers", write(""), may_crash=True)
    write("def on_stream_start(stream): stream.state['absent']")
    server.run("reload")
    upgrade(server)
    for number in range(3):
        Publisher(server, f"s{number}")
    server.logs("was rolled back to v1 automatically")


def test_a_file_saved_during_the_handover_is_watched(install, serve, write):
    handlers = write("")
    server = serve("--workers", 1, "--handlers", handlers, "--watch")
    # The old master is past its last look, and the new one has yet to take its first.
    text = "from fanout import Reject\ndef on_play(request): raise Reject('no')"
    save = f"Path({str(handlers)!r}).write_text({text!r})"
    last_step = "for heir in heirs:\n        heir.stop"
    install("fanout/master/taking.py", last_step, f"{save}\n    {last_step}")
    upgrade(server)
    until(lambda: refusal(server))


def test_relays_move_or_reconnect_while_their_viewers_stay(serve, configured, tmp_path):
    other, flv = serve("--workers", 1), media.clip(seconds=1)
    (tmp_path / "clip.flv").write_bytes(flv)
    server = configured(f"""
        origin = "rtmp://127.0.0.1:{other.port}"
        [streams."live/show"]
        push = ["{other.url("live/back")}"]
        [streams."live/file"]
        source = "clip.flv"
        [streams."live/away"]
        source = "missing.flv"
        fallback = "live/show"
    """)
    publisher = Publisher(other).send_headers()
    publisher.send_pictures(1)
    viewers = [Viewer(server), Viewer(other, "back"), Viewer(server, "away")]
    assert numbers([viewer.frame() for viewer in viewers]) == [0, 0, 0]
    watcher, peers = media.AvViewer(server.url("live/file")), other.actors("viewer")
    until(lambda: watcher.pictures)
    with ThreadPoolExecutor() as pool:
        upgrading = pool.submit(upgrade, server, "--workers", 3)
        until(lambda: publisher.send_pictures(1) or upgrading.done(), 60)
    said = upgrading.result()
    assert said.endswith(f"while viewers stay: the source of live/file ({tmp_path}/clip.flv)\n")
    publisher.send_pictures(10)
    for viewer in viewers:
        pictures = viewer.pictures_up_to(publisher.number - 1)
        assert numbers(pictures) == list(range(1, publisher.number))
        assert {later.time - one.time for one, later in pairwise(pictures)} == {40}
    assert {row.id for row in other.actors("viewer")} == {row.id for row in peers}
    assert other.log.count("live/back is on air") == 1
    seen = len(watcher.pictures)
    assert len(watcher.stop_after(seen + 50).pictures) >= seen + 50
