"""Cut a DAG file into statements, and likewise those that it includes or splices, once each."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kuntur.errors import SubmitError
from kuntur.formats.dag.model import InlineText
from kuntur.formats.dag.words import Statement, Words, keyword_of
from kuntur.formats.text import MIB, read_text

MAX_DAG_BYTES = 256 * MIB
MAX_STATEMENTS = 10_000_000

_DESCRIBED = frozenset(["JOB", "NODE", "FINAL", "SERVICE", "SUBMIT-DESCRIPTION"])
_OPENING = re.compile(r"(\S+)\s+(\{|@=\S*)(.*)")
_COMMENTS = ("#", "//")


@dataclass(slots=True, eq=False)
class Source:
    name: str
    directory: str  # where its own relative paths start
    statements: list[Statement]
    inner: dict[str, "Source"] = field(default_factory=dict)  # by the place that names each
    size: int = 0  # in statements, with the inner ones


def load(name: str, directory: str, cwd: str) -> Source:
    """Loops and runaway nesting are found here, before any node is made."""
    top = Source(name, directory, read_statements(name, cwd, None))
    loaded: dict[tuple[str, str], Source] = {}
    open_files = {_identity(name, directory, cwd): (top, _mentions(top))}
    while open_files:
        source, mentions = next(reversed(open_files.values()))
        for name, directory, where in mentions:
            key = _identity(name, directory, cwd)
            if key in open_files:
                chain = [each.name for each, _ in open_files.values()]
                loop = " -> ".join([*chain[list(open_files).index(key) :], name])
                remedy = "Remove one of the INCLUDE or SPLICE lines."
                raise SubmitError(f"the files form a loop: {loop}", where=where, remedy=remedy)
            if known := loaded.get((name, directory)):
                source.inner[where] = known
                continue
            inner = Source(name, directory, read_statements(name, cwd, where))
            source.inner[where] = loaded[name, directory] = inner
            open_files[key] = (inner, _mentions(inner))
            break
        else:
            open_files.popitem()
            source.size = len(source.statements) + sum(each.size for each in source.inner.values())
            if source.size > MAX_STATEMENTS:
                raise SubmitError(
                    f"with its splices and includes, it passes {MAX_STATEMENTS:,} statements",
                    where=source.name,
                    remedy="Run parts of it with SUBDAG EXTERNAL.",
                )
    return top


def within(directory: str, path: str) -> str:
    return os.path.join(directory, path) if directory and path else directory or path


def _identity(name: str, directory: str, cwd: str) -> tuple[str, str]:
    return os.path.realpath(within(cwd, name)), os.path.realpath(within(cwd, directory))


def _mentions(source: Source) -> Iterator[tuple[str, str, str]]:
    for statement in source.statements:
        if statement.keyword in ("INCLUDE", "SPLICE"):
            words, directory = Words(statement), source.directory
            if statement.keyword == "SPLICE":
                words.take("a name")
            file = words.take("a file")
            if statement.keyword == "SPLICE" and words.option("DIR"):
                directory = within(directory, words.take("a folder"))
            words.end()
            yield within(directory, file), directory, statement.where


def read_statements(name: str, cwd: str, where: str | None) -> list[Statement]:
    text = read_text(within(cwd, name), limit=MAX_DAG_BYTES, error=SubmitError, where=where)
    rows = enumerate(text.split("\n"), 1)
    statements = []
    for number, row in rows:
        if not (line := _trimmed(row)):
            continue
        if line.endswith("\\") and not (line := _continued(line, rows)):
            continue
        where = f"{name}:{number}"
        word = line.split(None, 1)[0]
        statement = Statement(keyword_of(word, line, where), line[len(word) :].lstrip(), where)
        if statement.keyword in _DESCRIBED and (opening := _OPENING.match(statement.text)):
            statement = _with_description(statement, opening, rows, name)
        statements.append(statement)
    return statements


def _trimmed(row: str) -> str:
    """Files joined with `cat` keep their byte-order marks, at the start of a line."""
    line = row.lstrip("\ufeff").strip()
    return "" if line.startswith(_COMMENTS) else line


def _continued(line: str, rows: Iterator[tuple[int, str]]) -> str:
    parts = []
    while line.endswith("\\"):
        parts.append(line[:-1].rstrip())
        line = next((row.strip() for _, row in rows if _trimmed(row) or not row.strip()), "")
    return " ".join([*parts, line]).strip()


def _with_description(
    statement: Statement, opening: re.Match[str], rows: Iterator[tuple[int, str]], file: str
) -> Statement:
    """The statement that results has its own name in place of a file."""
    name, mark, options = opening.groups()
    closing = "}" if mark == "{" else f"@{mark[2:]}"
    if closing == "@" or "=" in options or "}" in options:
        cause = "an inline description starts on the line after `{` or `@=TAG`"
        remedy = "Give each command a line, and end with a line `}` or `@TAG`."
        raise SubmitError(cause, where=statement.where, remedy=remedy)
    body: list[str] = []
    for number, row in rows:
        if row.split(None, 1)[:1] == [closing]:
            inline = InlineText("\n".join(body), file, number - len(body))
            text = f"{name} {name}{options} {row.strip()[len(closing) :].strip()}".strip()
            return statement._replace(text=text, inline=inline)
        body.append(row if _trimmed(row) else "#" if row.strip() else "")
    cause = f"the description of {name} is never closed"
    raise SubmitError(cause, where=statement.where, remedy=f"End it with a line `{closing}`.")
