"""Line up columns, without holding a long listing in memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_ROWS_AT_ONCE = 2000


class Column(NamedTuple):
    """It is at least as wide as `width` and its heading, and grows to fit its cells."""

    heading: str
    width: int = 0
    right: bool = False


def aligned(columns: Sequence[Column], rows: Iterable[Sequence[str]]) -> Iterator[list[str]]:
    """The headings and then each row, padded, but with no spaces after the last cell."""
    widths = [column.width for column in columns]
    remaining = itertools.chain([[column.heading for column in columns]], rows)
    while block := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
        by_column = zip(*block, strict=True)
        widths = [max(w, *map(len, cells)) for w, cells in zip(widths, by_column, strict=True)]
        for row in block:
            padded = [
                cell.rjust(width) if column.right else cell.ljust(width)
                for cell, width, column in zip(row, widths, columns, strict=True)
            ]
            yield padded if columns[-1].right else [*padded[:-1], row[-1]]
