"""The handlers that the soak's server runs. They use every hook, and turn nobody away."""

from typing import Any

from fanout import Frame, Request, Stream, Viewer


def on_publish(request: Request) -> None:
    assert request.name.startswith("live/")


def on_play(request: Request) -> None:
    assert request.viewers >= 0


def on_stream_start(stream: Stream) -> None:
    stream.state["bytes"] = 0


def on_frame(stream: Stream, frame: Frame) -> Frame:
    stream.state["bytes"] += len(frame.data)
    return frame


def on_stream_stop(stream: Stream) -> None:
    print(f"{stream.name} carried {stream.state['bytes']} bytes")


def on_viewer_slow(viewer: Viewer) -> None:
    viewer.skip()


def on_viewer_stop(viewer: Viewer) -> None:
    assert viewer.seconds >= 0


def code_change(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"reloads": state.get("reloads", 0) + 1}
