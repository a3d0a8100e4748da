"""The text of playlists, as in RFC 8216."""

from datetime import UTC, datetime

from fanout.packaging.segments import Run, Segment, Window

MEDIA_PLAYLIST = "media.m3u8"
QUERY_PLACE = b"\0"
"""Follows each URL, for a query or nothing."""


def init_name(run: Run) -> str:
    return f"{run.name}-init.m4s"


def segment_name(segment: Segment) -> str:
    return f"{segment.run.name}-{segment.number}.m4s"


def multivariant(window: Window, url: str) -> bytes:
    newest = window[-1]
    rates = (8 * len(segment.data) / max(segment.duration, 0.5) for segment in window)
    variant = f'BANDWIDTH={int(max(rates)) + 1},CODECS="{newest.run.codecs}"'
    return f"#EXTM3U\n#EXT-X-STREAM-INF:{variant}\n{url}\n".encode()


def media(listed: list[Segment], has_ended: bool) -> bytes:
    lines = [
        "#EXTM3U",
        "#EXT-X-VERSION:6",
        f"#EXT-X-TARGETDURATION:{listed[-1].target}",
        f"#EXT-X-MEDIA-SEQUENCE:{listed[0].number}",
        f"#EXT-X-DISCONTINUITY-SEQUENCE:{listed[0].run.number}",
    ]
    run_name = ""
    for segment in listed:
        if segment.run.name != run_name:
            began = datetime.fromtimestamp(segment.began_at, UTC).isoformat(timespec="milliseconds")
            lines += ["#EXT-X-DISCONTINUITY"] if run_name else []
            lines += [f'#EXT-X-MAP:URI="{init_name(segment.run)}\0"']
            lines += [f"#EXT-X-PROGRAM-DATE-TIME:{began}"]
            run_name = segment.run.name
        lines += [f"#EXTINF:{segment.duration:.3f},", f"{segment_name(segment)}\0"]
    return "\n".join([*lines, *["#EXT-X-ENDLIST"] * has_ended, ""]).encode()
