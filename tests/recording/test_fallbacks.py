"""Recording looped files and fallbacks."""

from tests.recording.support import (
    completed,
    files,
    fragments,
    pictures,
    publish,
    send_tags,
    states,
)
from tests.support import media
from tests.support.clients import Publisher, Viewer
from tests.support.waiting import until

CONFIG = """
    record = "out"
    record_streams = ["live/show"]
    serve_recordings = true
    handlers = "handlers.py"
    [streams."live/show"]
    fallback = "live/backup"
"""
HANDLERS = """
    from fanout import Reject

    def on_play(request):
        if request.name == "live/backup" and request.protocol == "recording":
            if "preview" in request.query:
                request.name = "live/preview"
            elif "token" not in request.query:
                raise Reject("token required")
"""


def get_backup_clip():
    return media.clip(seconds=6, picture="testsrc")


def start_encoder(server, name, flv):
    """Returns once the server has read the first GOP in part."""
    encoder = media.AvPublisher(server.url(name), flv)
    encoder.send(until_ms=900)
    until(lambda: (row := server.streams().get(name)) and row.video)
    return encoder


def test_wildcards_skip_a_looped_file_unless_it_is_named_or_started(configured, tmp_path):
    (tmp_path / "clip.flv").write_bytes(media.clip())
    config = 'record = "out"\nrecord_streams = ["*", "live/s*", "live/named"]\n'
    for name in ("slate", "named", "started"):
        config += f'[streams."live/{name}"]\nsource = "clip.flv"\n'
    config += '[streams."live/encoder"]\nsource = "missing.flv"\n'
    server, directory = configured(config, "--workers", 1), tmp_path / "out/live"
    server.relay("up", "live/slate")
    server.run("record", "start", "live/started")
    publish(server, media.clip(), "live/encoder")
    until(lambda: fragments(directory / "named") >= 2 and fragments(directory / "started") >= 2)
    assert states(server)["live/slate"] == ""
    assert {path.parent.name for path in files(directory)} == {"named", "started", "encoder"}


def test_a_backup_is_recorded_without_viewers_and_served_only_if_on_play_admits(
    configured, write, tmp_path
):
    write(HANDLERS)
    server, root, flv = configured(CONFIG), tmp_path / "out", media.clip()
    backup = start_encoder(server, "live/backup", get_backup_clip())
    first_encoder = Publisher(server)
    server.run("reload")  # makes the stream review its relays
    assert server.relays() == []  # the wait for the first frame is not an outage
    send_tags(first_encoder, flv)
    server.relay("up")
    backup.send(until_ms=2500)
    until(lambda: fragments(root) == 6)
    server.run("upgrade")
    backup.send(until_ms=4500)
    until(lambda: fragments(root) == 8)
    main = start_encoder(server, "live/show", flv)
    backup.close()
    server.logs("live/backup is off air")
    main.send()
    main.close()
    before, outage, after = completed(root, 3)
    assert pictures(before) == pictures(after) == pictures(flv)
    assert pictures(outage)[:105] == pictures(get_backup_clip())[:105]

    url = f"/live/show.rec/{outage.name}"
    assert server.get(f"/live/show.rec/{before.name}").body == before.read_bytes()
    assert server.get(f"{url}?token").body == outage.read_bytes()
    refused = server.get(url), server.get(url, Range="bytes=900-"), server.get(f"{url}?preview")
    assert [response.status for response in refused] == [403] * 3


def test_a_chain_is_recorded_up_to_its_slate_and_then_recording_ends(configured, write, tmp_path):
    write("")
    (tmp_path / "slate.flv").write_bytes(media.clip(seconds=1, picture="smptebars"))
    chain = """
        [streams."live/backup"]
        fallback = "live/second"
        [streams."live/second"]
        fallback = "live/slate"
        [streams."live/slate"]
        source = "slate.flv"
        on_demand = true
    """
    server, root, flv = configured(CONFIG + chain, "--grace", 1), tmp_path / "out", media.clip()
    second = start_encoder(server, "live/second", get_backup_clip())
    publish(server, flv)
    server.relay("up")
    second.send()
    second.close()
    paths = completed(root, 2)
    assert [pictures(path) for path in paths] == [pictures(flv), pictures(get_backup_clip())]
    assert "live/slate is on air" not in server.log

    viewer = Viewer(server)
    viewer.frame()
    until(lambda: not server.actors("recorder"))
    assert files(root) == paths


def test_a_slate_that_viewers_see_before_and_after_the_encoder_is_not_recorded(
    configured, write, tmp_path
):
    write("")
    (tmp_path / "slate.flv").write_bytes(media.clip(seconds=1, picture="smptebars"))
    server = configured(CONFIG + '[streams."live/backup"]\nsource = "slate.flv"')
    viewer, flv = Viewer(server), media.clip()
    viewer.frame()
    main = media.AvPublisher(server.url(), flv)
    main.send()
    completed(tmp_path / "out")  # the silent encoder's file ends when the slate replaces it
    main.close()
    until(lambda: not server.actors("filer"))
    (path,) = files(tmp_path / "out")
    assert pictures(path)[:85] == pictures(flv)[:85]
    assert set(pictures(path)) <= set(pictures(flv))
