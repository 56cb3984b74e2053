"""Print rows as a table, one line each, however many there are.

Rich takes a minute to lay out 100,000 rows, so the columns are padded here. Only a terminal's
lines are ever cut to fit: a pipe gets all the text.
"""

import itertools
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kuntur.cli import output

_ROWS_AT_ONCE = 10_000
_GAP = "  "
_NARROWEST = 12


class Column(NamedTuple):
    title: str
    right: bool = False
    elastic: bool = False  # may be cut short on a terminal
    optional: bool = False  # left out if no row has anything in it
    styles: Mapping[str, output.Style] = {}  # by a cell's first word


def print_table(columns: Sequence[Column], rows: Iterable[Sequence[str]]) -> int:
    """Return the number of rows. With none, nothing is printed."""
    remaining = iter(rows)
    widths = [len(column.title) for column in columns]
    shown: list[int] = []
    total = 0
    while chunk := [
        [output.printable(cell) for cell in row]
        for row in itertools.islice(remaining, _ROWS_AT_ONCE)
    ]:
        needed = [max(map(_width, cells)) for cells in zip(*chunk, strict=True)]
        widths = list(map(max, widths, needed))
        if not total:
            is_whole = len(chunk) < _ROWS_AT_ONCE
            shown = [
                index
                for index, column in enumerate(columns)
                if needed[index] or not (column.optional and is_whole)
            ]
        layout = _Layout(columns, {index: widths[index] for index in shown})
        if not total:
            output.say(layout.line([output.printable(column.title) for column in columns]), "bold")
        sys.stdout.write("".join([layout.line(row) + "\n" for row in chunk]))
        total += len(chunk)
    return total


class _Layout:
    def __init__(self, columns: Sequence[Column], widths: dict[int, int]) -> None:
        self._columns = columns
        self._widths = widths
        self._on_terminal = output.is_terminal(sys.stdout)
        if self._on_terminal:
            self._fit(shutil.get_terminal_size().columns)

    def _fit(self, room: int) -> None:
        excess = sum(self._widths.values()) + len(_GAP) * (len(self._widths) - 1) - room
        elastic = [index for index in self._widths if self._columns[index].elastic]
        for index in sorted(elastic, key=self._widths.__getitem__, reverse=True):
            cut = max(min(excess, self._widths[index] - _NARROWEST), 0)
            self._widths[index] -= cut
            excess -= cut

    def line(self, row: Sequence[str]) -> str:
        cells = []
        for index, width in self._widths.items():
            column, cell = self._columns[index], row[index]
            if (spare := width - _width(cell)) < 0:
                cell, spare = _cut(cell, width), 0
            if self._on_terminal and column.styles:
                cell = output.styled(cell, column.styles.get(cell.partition(" ")[0]), sys.stdout)
            cells.append(" " * spare + cell if column.right else cell + " " * spare)
        return _GAP.join(cells).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cut(text: str, width: int) -> str:
    from rich.cells import set_cell_size

    return set_cell_size(text, width - len("...")) + "..."
