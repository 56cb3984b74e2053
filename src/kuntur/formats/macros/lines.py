"""Cut text into logical lines: trimmed, with continuations joined and comments left out."""

from typing import NamedTuple

from kuntur.formats.text import normalize_newlines

BLANKS = " \t\n\r\f\v"
# Files joined with `cat` keep their byte-order marks, at the start of a line.
_LEADING = BLANKS + "\ufeff"


class Line(NamedTuple):
    text: str
    where: str


class Lines:
    """A cursor over one source. With `numbered=False`, every line's place is just `name`."""

    def __init__(self, text: str, name: str, *, numbered: bool = True, first: int = 1) -> None:
        self.name = name
        self._numbered = numbered
        self._rows = normalize_newlines(text).removesuffix("\n").split("\n")
        self._taken = 0
        self._lines_above = first - 1

    def next_line(self) -> Line | None:
        """The next line that is neither blank nor a comment. Its place is where it begins."""
        while (row := self._take()) is not None:
            row = row.lstrip(_LEADING).rstrip(BLANKS)
            if row and row[0] != "#":
                where = self._where()
                if text := self._continued(row):
                    return Line(text, where)
        return None

    def _continued(self, row: str) -> str:
        parts = []
        while row.endswith("\\"):
            # A comment adds nothing, but its own backslash decides whether the line goes on.
            if row[0] != "#":
                parts.append(row[:-1])
            row = (self._take() or "").strip(BLANKS)
        if not row.startswith("#"):
            parts.append(row)
        return "".join(parts).strip(BLANKS)

    def _take(self) -> str | None:
        if self._taken == len(self._rows):
            return None
        self._taken += 1
        return self._rows[self._taken - 1]

    def _where(self) -> str:
        return f"{self.name}:{self._lines_above + self._taken}" if self._numbered else self.name
