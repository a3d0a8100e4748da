"""A viewer who cannot keep up moves to a lower bitrate. Publish each of these streams yourself."""

from fanout import Viewer

LOWER = {"live/show": "live/show-720p", "live/show-720p": "live/show-360p"}


def on_viewer_slow(viewer: Viewer) -> None:
    if viewer.name in LOWER:
        viewer.move_to(LOWER[viewer.name])
