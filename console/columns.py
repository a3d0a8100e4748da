"""Tables as lines of text. rich's own Table costs more CPU than a console should."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from fanout.text import printable

NARROWEST = 12


class Column(NamedTuple):
    title: str
    cell: Callable[[Any], str]
    is_number: bool = True
    shrinks: bool = False


def plain(text: str, style: str = "") -> Text:
    """Text from the server: never markup, and never a terminal escape."""
    return Text(printable(text), style)


def table(
    columns: Sequence[Column], rows: Sequence[Any], width: int, marked: str = ""
) -> list[Text]:
    """The heading, in which the `marked` column stands out, and a line for each row."""
    cells = [[printable(column.cell(row)) for column in columns] for row in rows]
    titles = [f"▼{column.title}" if column.title == marked else column.title for column in columns]
    widths = [max(map(cell_len, texts)) for texts in zip(titles, *cells, strict=True)]
    min_widths = [
        min(NARROWEST, cell_width) if column.shrinks else cell_width
        for column, cell_width in zip(columns, widths, strict=True)
    ]
    separator = "  " if sum(min_widths) + 2 * (len(columns) - 1) <= width else " "
    spare = width - sum(widths) - len(separator) * (len(columns) - 1)
    for at, column in enumerate(columns):
        if column.shrinks and spare < 0:
            widths[at] = max(min_widths[at], widths[at] + spare)

    def line(texts: list[str]) -> str:
        return separator.join(map(_fit, texts, widths, columns, strict=True)).rstrip()

    return [Text(line(titles), "bold"), *(Text(line(texts)) for texts in cells)]


def _fit(text: str, width: int, column: Column) -> str:
    if cell_len(text) > width:
        tail = set_cell_size(text[::-1], (width - 1) // 3)[::-1]  # where addresses and names differ
        return f"{set_cell_size(text, width - 1 - cell_len(tail))}…{tail}"
    return text.rjust(width) if column.is_number else set_cell_size(text, width)
