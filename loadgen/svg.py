"""The few SVG shapes that the report and the benchmark draw with."""

import math
from html import escape

BLUE, ORANGE, GREY, RED, INK, RULE = (
    "#1f6fd0",
    "#d9730d",
    "#8b949e",
    "#c62828",
    "#24292f",
    "#e1e4e8",
)


def picture(width: int, height: int, name: str, shapes: list[str]) -> str:
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
            f'width="{width}" aria-label="{escape(name)}" font-family="sans-serif" font-size="12">',
            box(0, 0, width, height, "#fff"),
            *shapes,
            "</svg>\n",
        ]
    )


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def label(
    x: float, y: float, text: str, anchor: str = "start", colour: str = INK, bold: bool = False
) -> str:
    style = f'text-anchor="{anchor}" fill="{colour}"' + ' font-weight="bold"' * bold
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def line(points: list[tuple[float, float]], colour: str) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'


def ticks(top: float) -> list[float]:
    """Round values from zero to `top` or just past it."""
    top = max(top, 1)
    unit = 10.0 ** math.floor(math.log10(top / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if top <= 5 * unit * factor)
    return [step * number for number in range(math.ceil(top / step) + 1)]
