"""The HTML report: one file, with no scripts and nothing to fetch."""

from html import escape
from itertools import groupby

from loadgen import summary, svg
from loadgen.report import Report
from loadgen.summary import Line
from loadgen.totals import Point

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 860, 190, 60, 840, 34, 164
CHARTS = {
    "Viewers": [("watching", "watching", svg.BLUE)],
    "Delay, ms": [
        ("own_delay_p99_ms", "generator's own p99", svg.GREY),
        ("delay_p50_ms", "p50", svg.BLUE),
        ("delay_p99_ms", "p99", svg.ORANGE),
    ],
    "Throughput, Mbit/s": [("mbit_s", "received", svg.BLUE)],
    "Faults per half second": [
        ("rebuffers", "rebuffers", svg.BLUE),
        ("bad_frames", "gaps and corrupt", svg.ORANGE),
        ("lost_viewers", "failed and dropped", svg.RED),
    ],
}
STYLE = f"""
body {{ font: 15px/1.5 sans-serif; color: {svg.INK}; background: #fff; max-width: {WIDTH}px;
  margin: 2em auto; padding: 0 1em }}
h1 {{ font-size: 1.3em; overflow-wrap: anywhere }}
table {{ border-collapse: collapse; width: 100%; margin-bottom: 1.5em }}
th, td {{ text-align: left; padding: .2em 0; border-bottom: 1px solid {svg.RULE} }}
th {{ width: 12em; vertical-align: top }}
svg {{ max-width: 100%; margin-bottom: 1em }}
.bad {{ color: {svg.RED} }}
"""


def render(report: Report) -> str:
    title = escape(summary.title(report))
    charts = [_chart(name, report) for name in CHARTS] if report.timeline else []
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width">',
            f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>",
            _table(summary.verdict(report)),
            _table(summary.figures(report)),
            *charts,
            "<p>The percentiles and the throughput above cover the shaded time.</p></html>\n",
        ]
    )


def _table(lines: list[Line]) -> str:
    rows = (
        f'<tr class="{"bad" * is_bad}"><th>{escape(label)}</th><td>{escape(text)}</td></tr>'
        for label, text, is_bad in lines
    )
    return f"<table>{''.join(rows)}</table>"


def _chart(name: str, report: Report) -> str:
    points, series = report.timeline, CHARTS[name]
    end = points[-1].seconds
    levels = svg.ticks(max(getattr(p, figure) or 0 for p in points for figure, _, _ in series))

    def x(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * seconds / end

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * value / levels[-1]

    start = x(max(0, end - report.seconds))
    shapes = [svg.box(start, TOP, RIGHT - start, BOTTOM - TOP, "#f3f7fc")]
    shapes.append(svg.label(0, 16, name, bold=True))
    for level in levels:
        shapes.append(svg.box(LEFT, y(level), RIGHT - LEFT, 1, svg.RULE))
        shapes.append(svg.label(LEFT - 8, y(level) + 4, f"{level:,g}", "end"))
    shapes += [
        svg.label(x(s), BOTTOM + 18, f"{s:g} s", "middle") for s in svg.ticks(end) if s <= end
    ]
    legend = float(RIGHT)
    for figure, caption, colour in series:
        shapes.append(svg.label(legend, 16, f"— {caption}", "end", colour))
        legend -= 6.5 * len(caption) + 34
        for stretch in _stretches(points, figure):
            shapes.append(svg.line([(x(seconds), y(value)) for seconds, value in stretch], colour))
    return svg.picture(WIDTH, HEIGHT, name, shapes)


def _stretches(points: list[Point], figure: str) -> list[list[tuple[float, float]]]:
    """The line breaks where nothing was measured."""
    values = [(point.seconds, getattr(point, figure)) for point in points]
    return [list(run) for known, run in groupby(values, lambda v: v[1] is not None) if known]
