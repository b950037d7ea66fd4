"""Rows of text: a table on a terminal or in Markdown, plain lines in a pipe."""

import sys
from collections.abc import Sequence

from aimem.store.base.text import one_line

_WRAPS_FROM = 30  # A column with a cell this wide gives way; narrower ones are never cut.


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], format: str) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not cells:
        return
    if format == "markdown":
        for row in (headings, ["---"] * len(headings), *cells):
            print("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |")
    elif sys.stdout.isatty():
        _draw(headings, cells)
    else:
        print("\n".join("\t".join(row) for row in cells))


def _draw(headings: Sequence[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    filled = [n for n in range(len(headings)) if any(row[n] for row in rows)]
    for n in filled:
        narrow = max(len(row[n]) for row in rows) < _WRAPS_FROM
        table.add_column(headings[n], no_wrap=narrow, overflow="fold", style="" if n else "dim")
    for row in rows:
        table.add_row(*(Text(row[n]) for n in filled))
    Console().print(table)
