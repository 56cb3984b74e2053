"""Read a file's lines into a table, following `if`, `include`, `use`, `error` and `warning`."""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.macros.commands import run_command
from kuntur.formats.macros.conditions import Branches
from kuntur.formats.macros.lines import BLANKS, Line, Lines
from kuntur.formats.macros.table import MacroTable
from kuntur.formats.macros.template import is_name
from kuntur.formats.macros.uses import fill_parameters, split_uses
from kuntur.formats.text import MAX_FILE_BYTES, read_text
from kuntur.formats.words import byte_size
from kuntur.patterns import on_demand

MAX_INCLUDE_DEPTH = 20
MAX_SOURCES = 10_000
MAX_TOTAL_SIZE = 2 * MAX_FILE_BYTES
COMMAND_SECONDS = 120

_DIRECTIVE = on_demand(r"@?(include|use|error|warning)(\s[^:=]*)?:(.*)", re.IGNORECASE)
_ASSIGNMENT = on_demand(r"([^\s=:]+?)\s*(=|:|@=|\+(?:[,;|&*]{1,2})?=)(.*)")
_INCLUDE_OPTIONS = on_demand(
    r"(?:(ifexists?)\b\s*)?(?:(command|output)(?:\s+into\s+(\S.*))?)?", re.IGNORECASE
)


class Statement(NamedTuple):
    """A line that the macro language does not know. `lines` stands just after it."""

    text: str
    where: str
    lines: Lines


class Reader:
    """Reads sources into `table`. Nothing is read until the returned iterator is consumed.

    `templates(category, name)` gives the text of `use category : name`, or None if there is none.
    For an empty name it says, by not giving None, that the category exists.
    """

    def __init__(
        self,
        table: MacroTable,
        *,
        submit: bool = False,
        templates: Callable[[str, str], str | None] = lambda category, name: None,
    ) -> None:
        self.table = table
        self.warnings: list[str] = []
        self.sources: list[str] = []
        self._submit = submit
        self._templates = templates
        self._total_size = 0

    def read_file(
        self, path: str | os.PathLike[str], where: str | None = None
    ) -> Iterator[Statement]:
        name = os.fspath(path)
        text = read_text(self._locate(name, ""), error=self.table.error, where=where)
        yield from self.read_text(text, name)

    def read_text(
        self, text: str, name: str, *, numbered: bool = True, first: int = 1
    ) -> Iterator[Statement]:
        return self._read(text, name, name, (), numbered=numbered, first=first)

    def fault(self, error: KunturError) -> None:
        """A line cannot be followed. If this returns, reading goes on with the next."""
        raise error

    def run(self, command: str, where: str) -> str:
        table = self.table
        return run_command(
            command,
            cwd=table.cwd,
            environ=table.environ,
            where=where,
            error=table.error,
            timeout=COMMAND_SECONDS,
        )

    def _read(
        self,
        text: str,
        name: str,
        where: str,
        outer: tuple[str, ...],
        *,
        numbered: bool = True,
        first: int = 1,
    ) -> Iterator[Statement]:
        self._admit(text, name, where, outer)
        chain = (*outer, name)
        lines = Lines(text, name, numbered=numbered, first=first)
        branches = Branches(self.table, self._has_template, self.warnings)
        while line := lines.next_line():
            try:
                if branches.take(line):
                    continue
                if branches.inside_block and line.text[0] == ":":  # hides it from old HTCondors
                    line = Line(line.text[1:].lstrip(BLANKS), line.where)
                if directive := _DIRECTIVE.fullmatch(line.text):
                    if branches.active:
                        yield from self._direct(directive, line.where, chain)
                elif assignment := self._assignment(line.text):
                    target, operator, value = assignment.groups()
                    value = value.strip(BLANKS)
                    if operator == "@=":
                        value = self._block(lines, value, line.where)
                    if branches.active:
                        self._assign(target, operator, value, line.where)
                elif branches.active:
                    yield Statement(line.text, line.where, lines)
            except KunturError as error:
                self.fault(error)
        branches.finish()

    def _admit(self, text: str, name: str, where: str, outer: tuple[str, ...]) -> None:
        if len(outer) > MAX_INCLUDE_DEPTH:
            if name in outer:
                start = len(outer) - 1 - outer[::-1].index(name)
                cause = f"the includes form a loop: {' -> '.join((*outer[start:], name))}"
            else:
                cause = f"includes are nested more than {MAX_INCLUDE_DEPTH} deep"
            raise self._error(cause, where, "Remove one of the `include` or `use` lines.")
        self.sources.append(name)
        self._total_size += len(text)
        if len(self.sources) > MAX_SOURCES or self._total_size > MAX_TOTAL_SIZE:
            raise self._error(
                f"what is included passes the limit of {MAX_SOURCES:,} files "
                f"or {byte_size(MAX_TOTAL_SIZE)}",
                where,
                "Look for a file that is included over and over.",
            )
        if "\0" in text:
            raise self._error("the text holds a NUL character", where, "Remove it.")

    def _assignment(self, text: str) -> re.Match[str] | None:
        found = _ASSIGNMENT.fullmatch(text)
        if found and self._submit and (found[2] == ":" or found[1].lower() == "queue"):
            return None
        return found

    def _block(self, lines: Lines, tag: str, where: str) -> str:
        body: list[str] = []
        while line := lines.next_line():
            if line.text == f"@{tag}":
                return "\n".join(body)
            body.append(line.text)
        raise self._error(f"`@={tag}` is never closed", where, f"End it with a line `@{tag}`.")

    def _assign(self, target: str, operator: str, value: str, where: str) -> None:
        name = self.table.expand(target, where)
        if self._submit and name[1:] and name[0] in "+-":
            name, value = f"MY.{name[1:]}", value if name[0] == "+" else ""
        if not is_name(name):
            raise self._error(
                f"{target[:80]!r} cannot be a name",
                where,
                "Use only letters, digits, `_` and `.` before the `=`.",
            )
        if operator == ":":
            self.warnings.append(f"{where}: `{name} :` is obsolete. Write `{name} =`.")
        elif operator[0] == "+" and self.table.is_set(name):
            separator = operator[1:-1]
            joint = f" {separator} " if len(separator) == 2 else separator or " "
            value = f"$({name}){joint}{value}"
        self.table.define(name, value, where)

    def _direct(
        self, directive: re.Match[str], where: str, chain: tuple[str, ...]
    ) -> Iterator[Statement]:
        keyword, options = directive[1].lower(), (directive[2] or "").strip()
        argument = directive[3].strip(BLANKS)
        if keyword == "use":
            yield from self._use(self.table.expand(options, where), argument, where, chain)
            return
        argument = self.table.expand(argument, where).strip(BLANKS)
        if keyword == "include":
            if included := self._include(options, argument, where, chain[-1]):
                yield from self._read(*included, where, chain)
        elif keyword == "warning":
            self.warnings.append(f"{where}: {argument}")
        else:
            hint = " To name the job's error file, write `error =`." if self._submit else ""
            raise self._error(argument, where, f"The file's own `error :` line says so.{hint}")

    def _include(
        self, options: str, target: str, where: str, including: str
    ) -> tuple[str, str] | None:
        """The text and name of what is included."""
        found = _INCLUDE_OPTIONS.fullmatch(options)
        if not found or not (target or found[1]):
            raise self._error(
                f"cannot understand `include {options} : {target}`",
                where,
                "Write `include [ifexist] : FILE` or `include command [into FILE] : COMMAND`.",
            )
        optional, is_command, cache = found.groups()
        if not is_command and not target.endswith("|"):
            path = self._locate(target, including)
            if optional and not (target and os.path.exists(path)):
                return None
            return read_text(path, error=self.table.error, where=where), path
        command = target.rstrip("| \t")
        path = self._locate(self.table.expand(cache, where), including) if cache else ""
        if path and os.path.exists(path):
            return read_text(path, error=self.table.error, where=where), path
        try:
            output = self.run(command, where)
        except KunturError as failure:
            if not optional:
                raise
            self.warnings.append(f"{where}: {failure.cause}, so nothing was included.")
            return None
        if path:
            self.save(path, output, where)
        return output, path or f"{command} |"

    def save(self, path: str, output: str, where: str) -> None:
        partial = f"{path}.{os.getpid()}~"
        try:
            with open(partial, "w", encoding="utf-8", errors="surrogateescape") as stream:
                stream.write(output)
            os.replace(partial, path)
        except OSError as failure:
            cause = f"cannot write {path}: {failure.strerror}"
            raise self._error(cause, where, "Name a writable file after `into`.") from None

    def _locate(self, name: str, including: str) -> str:
        """Configuration is read from any folder, so there a path starts at the including file."""
        return os.path.join(self.table.cwd or os.path.dirname(including), name)

    def _use(
        self, category: str, uses: str, where: str, chain: tuple[str, ...]
    ) -> Iterator[Statement]:
        wanted = list(split_uses(uses))
        if not category or not wanted:
            raise self._error("`use` is incomplete", where, "Write `use CATEGORY : template`.")
        for name, arguments in wanted:
            name = self.table.expand(name, where)
            template = self._templates(category, name) if name else None
            if template is None:
                remedy = "Check its spelling, or write out the settings that it stands for."
                if self._submit:
                    remedy += " SUBMIT_TEMPLATE_NAMES, in the configuration, lists the templates."
                raise self._error(f"there is no template {category}:{name}", where, remedy)
            # Its definitions belong to the line that the user wrote, however deep they lie.
            place = where if where.endswith(")") else f"{where} (use {category}:{name})"
            text = fill_parameters(template, arguments)
            yield from self._read(text, place, where, chain, numbered=False)

    def _has_template(self, category: str, name: str) -> bool:
        return self._templates(category, name) is not None

    def _error(self, cause: str, where: str, remedy: str) -> KunturError:
        return self.table.error(cause, where=where, remedy=remedy)
