"""A result in a terminal and in a notebook. No value can steer either."""

from __future__ import annotations

import html
import shutil
import unicodedata
from dataclasses import dataclass

from lakehead._native import engine
from lakehead._printable import printable, printable_lines

SHOWN_ROWS = 20
# A result is read this far to be shown, so that a small one can say how many rows it has.
COUNTED_ROWS = 10_000
CELL_CHARACTERS = 40
NUMBERS = ("TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL")


@dataclass
class Grid:
    columns: list[tuple[str, str]]
    batches: list[engine.Batch]
    is_whole: bool

    def lines(self) -> list[list[str]]:
        """The names, the types, and the first rows."""
        rows: list[list[str]] = []
        for batch in self.batches:
            rows += batch.texts(SHOWN_ROWS - len(rows))
        return [[name for name, _ in self.columns], [kind for _, kind in self.columns], *rows]

    def is_number(self, index: int) -> bool:
        return self.columns[index][1].replace("(", " ").split()[0] in NUMBERS

    def is_plan(self) -> bool:
        return [name for name, _ in self.columns] == ["plan_type", "plan"]

    def footer(self) -> str:
        count = sum(map(len, self.batches))
        total = f"{count:,} row{'s' * (count != 1)}"
        if not self.is_whole:
            total = f"over {COUNTED_ROWS:,} rows"
        return total if count <= SHOWN_ROWS else f"{SHOWN_ROWS} of {total}"


Preview = Grid | str


def text(preview: Preview) -> str:
    if isinstance(preview, str):
        return printable(preview)
    if preview.is_plan():
        return plan(preview)
    lines = [[cell(value) for value in line] for line in preview.lines()]
    widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
    shown, room = len(widths), shutil.get_terminal_size((120, 0)).columns
    while shown > 1 and sum(widths[:shown]) + 3 * shown > room:
        shown -= 1

    def padded(index: int, value: str) -> str:
        padding = " " * (widths[index] - width(value))
        return f" {padding}{value} " if preview.is_number(index) else f" {value}{padding} "

    rows = ["│".join(padded(*pair) for pair in enumerate(line[:shown])).rstrip() for line in lines]
    rows.insert(2, "┼".join("─" * (width + 2) for width in widths[:shown]))
    columns = f", {shown} of {len(widths)} columns" if shown < len(widths) else ""
    return "\n".join([*rows, f"({preview.footer()}{columns})"])


def markup(preview: Preview) -> str:
    if isinstance(preview, str) or preview.is_plan():
        return f"<pre>{html.escape(text(preview))}</pre>"

    def row(tag: str, line: list[str]) -> str:
        sides = ("right" if preview.is_number(column) else "left" for column in range(len(line)))
        cells = (
            f'<{tag} style="text-align: {side}">{html.escape(cell(value))}</{tag}>'
            for side, value in zip(sides, line, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    names, types, *rows = preview.lines()
    head, body = row("th", names) + row("td", types), "".join(row("td", line) for line in rows)
    # The classes keep notebooks from reading $ as the start of a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{body}</tbody>'
        f"</table><small>{preview.footer()}</small>"
    )


def plan(grid: Grid) -> str:
    parts = (f"{kind}\n{steps}" for kind, steps in grid.lines()[2:])
    return "\n".join(map(printable_lines, parts))


def cell(value: str) -> str:
    shown = printable(value[: CELL_CHARACTERS + 1])
    return shown if len(shown) <= CELL_CHARACTERS else shown[: CELL_CHARACTERS - 1] + "…"


def width(value: str) -> int:
    spacing = (letter for letter in value if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in spacing)
