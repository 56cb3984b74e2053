"""The `queue` statement: how many jobs it makes, and the values of their variables."""

import dataclasses
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from kuntur.errors import SubmitError
from kuntur.formats.macros import Definition, Lines, MacroTable, run_command
from kuntur.formats.submit import items, values
from kuntur.formats.submit.items import TableFormat
from kuntur.formats.text import MIB, read_stream, read_text
from kuntur.formats.words import shortened

MAX_ITEM_FILE_BYTES = 256 * MIB

_CHECKED_ROWS = 1000
_KEYWORD = re.compile(r"(?:^|(?<=\s))(in|from|matching)(?=[\s(\[]|$)", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_WORD = re.compile(r"[^\s,]+")
_KIND = re.compile(r"(files|dirs|any)(?=[\s(])", re.IGNORECASE)
_TABLE = re.compile(r"table(?:\(([^()]*)\)|(?=\s))", re.IGNORECASE)
_SLICE = re.compile(r"\[\s*(-?\d{0,18})\s*(?::\s*(-?\d{0,18})\s*)?(?::\s*(-?\d{0,18})\s*)?\]")
_DIRECTORY_OPTIONS = {"never": "files", "no": "files", "false": "files", "only": "dirs"}
_FORMS = (
    "Write `queue [COUNT]`, or `queue [COUNT] [NAMES] in (...)`, "
    "`... from FILE` or `... matching PATTERN`."
)


@dataclass(frozen=True, slots=True)
class Batch:
    """The jobs of one queue statement, and the macros as they stood at it."""

    where: str
    definitions: list[Definition]
    count: int
    variables: tuple[str, ...] = ()
    items: list[str] = dataclasses.field(default_factory=lambda: [""])
    chosen: range = range(1)
    table: TableFormat | None = None

    @property
    def size(self) -> int:
        return self.count * len(self.chosen)

    def fields(self, row: str) -> list[str]:
        """The values in a row: no more than there are variables, but perhaps fewer."""
        if self.table is None:
            return items.split_row(row, len(self.variables))
        return items.split_table_row(row, self.table, len(self.variables), self.where)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each chosen item's index, and a value for every variable."""
        wanted = len(self.variables)
        for index in self.chosen:
            fields = self.fields(self.items[index]) if wanted else []
            yield index, fields + [""] * (wanted - len(fields))


class QueueReader:
    """Reads one statement. `lines` stands just after it, where a list may go on."""

    def __init__(
        self, table: MacroTable, where: str, lines: Lines | None, warnings: list[str]
    ) -> None:
        self._macros = table
        self._where = where
        self._lines = lines
        self._warnings = warnings
        self._cwd = table.cwd or "."
        self._slice = slice(None)
        self._kind = ""
        self._table: TableFormat | None = None

    def read(self, arguments: str) -> Batch:
        text = self._macros.expand(arguments, self._where).strip()
        keyword = _KEYWORD.search(text)
        if keyword is None:
            return Batch(self._where, self._macros.definitions(), self._count(text))
        count, variables = self._count_and_variables(text[: keyword.start()])
        form = keyword[1].lower()
        source = self._take_options(form, text[keyword.end() :].strip())
        rows = self._rows(source) if form == "from" else self._words(source)
        if form == "matching":
            rows = self._matches(rows)
        if self._table is not None:
            self._table, rows = self._table.fitted_to(rows)
            variables, rows = self._take_header(self._table, variables, rows)
        batch = Batch(
            self._where,
            self._macros.definitions(),
            count,
            tuple(variables or ["Item"]),
            rows,
            range(len(rows))[self._slice],
            self._table,
        )
        self._check_rows(batch)
        return batch

    def _count(self, text: str) -> int:
        count = values.integer(text) if text else 1
        if count is None and text.isascii() and text.isdigit():
            count = sys.maxsize
        if count is None or count < 0:
            remedy = "A comment needs a line of its own." if "#" in text else _FORMS
            raise self._error(f"`{shortened(text)}` is not a number of jobs", remedy)
        return count

    def _count_and_variables(self, text: str) -> tuple[int, list[str]]:
        variables: list[str] = []
        end = len(text)
        for word in reversed(list(_WORD.finditer(text))):
            if not _VARIABLE.fullmatch(word[0]):
                break
            variables.append(word[0])
            end = word.start()
        return self._count(text[:end].strip(", \t")), variables[::-1]

    def _take_options(self, form: str, text: str) -> str:
        """Note `files`, `dirs`, `table` and a slice, and return what follows them."""
        while True:
            if form == "matching" and (found := _KIND.match(text)):
                self._kind = found[1].lower()
            elif form == "from" and (found := _TABLE.match(text)):
                self._table = self._table_format(found[1] or "")
            elif (found := _SLICE.match(text)) and (form != "matching" or ":" in found[0]):
                self._slice = self._slice_of(found)
            elif form != "matching" and text.startswith("["):
                cause = f"`{shortened(text)}` does not begin with a slice"
                raise self._error(cause, "Write it like `[2:10]` or `[::2]`.")
            else:
                return text
            text = text[found.end() :].lstrip()

    def _slice_of(self, found: re.Match[str]) -> slice:
        start, stop, step = (int(n) if n and n != "-" else None for n in found.groups())
        if step is not None and step < 1:
            raise self._error(f"the step of `{found[0]}` is not above zero", "Use a positive step.")
        return slice(start, stop, step)

    def _table_format(self, text: str) -> TableFormat:
        table = TableFormat()
        for option in filter(None, map(str.strip, text.split(","))):
            key, _, value = (part.strip() for part in option.partition("="))
            match key.lower(), value.lower():
                case ("csv" | "standard", "") | ("header", "none" | "-1"):
                    table = dataclasses.replace(table, header=None)
                case "header", number if number.isdecimal():
                    table = dataclasses.replace(table, header=int(number[:18]))
                case "skip", number if number.isdecimal():
                    table = dataclasses.replace(table, skip=int(number[:18]))
                case "trim", "true" | "false" as truth:
                    table = dataclasses.replace(table, trim=truth == "true")
                case "sep", separator if len(separator) == 1 or separator == "\\t":
                    table = dataclasses.replace(table, separator=value.replace("\\t", "\t"))
                case _:
                    raise self._error(
                        f"`{shortened(option)}` is not an option of `table`",
                        "The options are csv, header=ROW, header=none, skip=ROWS, sep=; and trim=.",
                    )
        return table

    def _listed(self, source: str) -> list[str]:
        """The lines between the parentheses that `source` opens."""
        if source.endswith(")"):
            return [source[1:-1].strip()]
        rows = [source[1:].strip()]
        while self._lines is not None and (line := self._lines.next_line()):
            if line.text.startswith(")"):
                return rows
            rows.append(line.text)
        raise self._error("the list of items is never closed", "End it with `)` on its own line.")

    def _words(self, source: str) -> list[str]:
        lines = self._listed(source) if source.startswith("(") else [source]
        return [word for line in lines for word in values.words(line)]

    def _rows(self, source: str) -> list[str]:
        if source.startswith("("):
            return [row for row in self._listed(source) if row]
        if not source:
            raise self._error("`from` names no file", _FORMS)
        where, limit = self._where, MAX_ITEM_FILE_BYTES
        if source == "-":
            text = read_stream(
                sys.stdin.buffer, "stdin", limit=limit, error=SubmitError, where=where
            )
        elif source.endswith("|"):
            text = run_command(
                source[:-1].strip(),
                cwd=self._cwd,
                environ=self._macros.environ,
                where=where,
                error=SubmitError,
                limit=limit,
            )
        else:
            path = os.path.join(self._cwd, source)
            text = read_text(path, limit=limit, error=SubmitError, where=where)
        return items.lines_of(text)

    def _matches(self, patterns: list[str]) -> list[str]:
        kind = self._kind or _DIRECTORY_OPTIONS.get(self._option("match_directories"), "any")
        names: list[str] = []
        for pattern in patterns:
            found = items.matching(
                pattern, self._cwd, files=kind != "dirs", folders=kind != "files"
            )
            if not found and values.boolean(self._option("fail_empty_matches")):
                raise self._error(f"nothing matches {pattern}", "Check the pattern and the folder.")
            if not found and values.boolean(self._option("warn_empty_matches")) is not False:
                self._warn(f"nothing matches {pattern}.")
            names += found
        if values.boolean(self._option("allow_duplicate_matches")):
            return names
        return list(dict.fromkeys(names))

    def _option(self, name: str) -> str:
        spelled = (f"submit_{name}", f"submit{name.replace('_', '')}")
        return next(filter(None, map(self._macros.get, spelled)), "").lower()

    def _take_header(
        self, table: TableFormat, variables: list[str], rows: list[str]
    ) -> tuple[list[str], list[str]]:
        if table.header is None or table.header >= len(rows):
            return variables, rows[table.skip :] if table.header is None else []
        headings = items.split_table_row(rows[table.header], table, None, self._where)
        names = [heading.strip() for heading in headings]
        for name in names:
            if not _VARIABLE.fullmatch(name):
                raise self._error(
                    f"the column heading `{shortened(name)}` cannot be a macro's name",
                    "Use letters, digits and `_`. For another separator or header row, "
                    "write `table(sep=;)` or `table(header=1)`.",
                )
        return names, rows[table.header + 1 + table.skip :]

    def _check_rows(self, batch: Batch) -> None:
        """Warn, once, if the early rows suggest that they are not split as their author meant."""
        if len(batch.variables) > 1:
            doubts = (_doubt(batch, batch.items[index]) for index in batch.chosen[:_CHECKED_ROWS])
            if doubt := next(filter(None, doubts), None):
                self._warn(doubt)

    def _warn(self, message: str) -> None:
        self._warnings.append(f"{self._where}: {message}")

    def _error(self, cause: str, remedy: str) -> SubmitError:
        return SubmitError(cause, where=self._where, remedy=remedy)


def _doubt(batch: Batch, row: str) -> str | None:
    fields, shown = batch.fields(row), shortened(row)
    if [field.lower() for field in fields] == [name.lower() for name in batch.variables]:
        return f"the heading `{shown}` is queued as an item. Skip it with `from [1:]`."
    if len(fields) < len(batch.variables):
        return (
            f"the item `{shown}` has no value for `{batch.variables[len(fields)]}`. "
            "If semicolons separate the values, write `from table(csv, sep=;)`."
        )
    if batch.table is not None:
        return None
    if any(field.startswith('"') for field in fields[:-1]):
        return f"the quotes in `{shown}` do not group. If they should, use `from table(csv)`."
    at_commas = [field.strip() for field in row.split(",")]
    if len(at_commas) == len(fields) and at_commas != fields:
        return f"spaces split `{shown}` too. To split only at commas, use `from table(csv)`."
    return None
