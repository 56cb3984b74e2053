"""Where the items of a queue statement come from, and how a row becomes values."""

import csv
import glob
import os
import re
from dataclasses import dataclass, replace

from kuntur.errors import SubmitError
from kuntur.formats.words import shortened

_BLANKS = " \t"
_UNIT_SEPARATOR = "\x1f"
_FIELD_END = re.compile(r"[, \t][ \t]*")


@dataclass(frozen=True, slots=True)
class TableFormat:
    """The options of `from table(...)`."""

    header: int | None = 0
    skip: int = 0
    separator: str = ""
    trim: bool = True

    def fitted_to(self, rows: list[str]) -> tuple["TableFormat", list[str]]:
        """Unless one was given, take the separator from Excel's `sep=` line or from the header."""
        if rows and (announced := re.fullmatch(r"sep=(.)", rows[0])):
            return replace(self, separator=self.separator or announced[1]), rows[1:]
        heading = "" if self.header is None else "".join(rows[self.header : self.header + 1])
        found = next((mark for mark in ",;\t" if mark in heading), ",")
        return replace(self, separator=self.separator or found), rows


def lines_of(text: str) -> list[str]:
    """The rows of an item file. A final backslash continues a row, and blank rows are dropped."""
    rows: list[str] = []
    pending: list[str] = []
    for line in text.split("\n"):
        row = line.strip(" \t\r")
        if row.endswith("\\"):
            pending.append(row[:-1])
            continue
        if pending:
            row, pending = "".join([*pending, row]), []
        rows.append(row)
    return [row for row in [*rows, "".join(pending)] if row.strip(",; \t")]


def split_row(row: str, count: int) -> list[str]:
    """Up to `count` fields, parted by commas or blanks. The last takes the rest of the row."""
    if count == 1:
        return [row]
    if _UNIT_SEPARATOR in row:
        return [field.strip(_BLANKS) for field in row.split(_UNIT_SEPARATOR, count - 1)]
    return _FIELD_END.split(row, count - 1)


def split_table_row(row: str, table: TableFormat, count: int | None, where: str) -> list[str]:
    """Fields as a spreadsheet writes them, quotes included. The last of `count` takes the rest."""
    if '"' in row:
        try:
            [fields] = csv.reader([row], delimiter=table.separator, skipinitialspace=table.trim)
        except (csv.Error, ValueError) as error:
            cause = f"cannot split the row `{shortened(row)}`: {error}"
            raise SubmitError(cause, where=where, remedy="Check its quotes.") from None
    else:
        fields = row.split(table.separator)
    while len(fields) > (count or 1) and not fields[-1]:
        fields.pop()
    if count is not None and len(fields) > count:
        fields[count - 1 :] = [table.separator.join(fields[count - 1 :])]
    return [field.strip(_BLANKS) for field in fields] if table.trim else fields


def matching(pattern: str, cwd: str, *, files: bool, folders: bool) -> list[str]:
    """The sorted names that a shell pattern matches. As in HTCondor, a folder's ends in a slash."""
    names = []
    for name in glob.glob(pattern.replace("[^", "[!"), root_dir=cwd):
        if os.path.isdir(os.path.join(cwd, name)):
            names.extend([name.removesuffix("/") + "/"] if folders else [])
        elif files:
            names.append(name)
    return sorted(names, key=os.fsencode)
