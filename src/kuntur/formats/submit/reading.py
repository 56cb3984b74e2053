"""Read a submit description from top to bottom, with all of its items, before any job is made."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kuntur.errors import SubmitError
from kuntur.formats.config import Config, knobs
from kuntur.formats.macros import Definition, Lines, Reader, Statement
from kuntur.formats.submit.catalog import COMMANDS
from kuntur.formats.submit.description import Description
from kuntur.formats.submit.queue_statement import Batch, QueueReader
from kuntur.formats.submit.setting import Setting
from kuntur.formats.submit.spelling import closest
from kuntur.formats.submit.templates import find_template
from kuntur.formats.text import MAX_FILE_BYTES
from kuntur.formats.words import byte_size, shortened

MAX_STATEMENTS_TIMES_MACROS = 10_000_000

_COMMAND_LINE = "command line"
_QUEUE = re.compile(r"(?:queue|iterate)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_DAG_WORDS = frozenset(["job", "parent", "vars", "script", "retry", "splice", "subdag", "final"])


@dataclass(frozen=True, slots=True)
class SubmitText:
    """A description that is not in a file. `name` stands for it in messages."""

    text: str
    name: str = "<text>"
    first_line: int = 1  # more, if it is a part of the file `name`


def read_submit(
    source: Path | SubmitText,
    config: Config,
    *,
    cwd: str | os.PathLike[str],
    environ: Mapping[str, str],
    macros: Mapping[str, object] | None = None,
    append: Iterable[str] = (),
    queue: str | None = None,
    dry_run: bool = False,
) -> Description:
    """Raises SubmitError for any fault in the text, and for most faults in its first jobs.

    `macros` come before the description, and the lines of `append` before each queue statement.
    `queue` is the statement, with or without its first word, for a description that has none.
    Failing that, a dry run makes one job and a real one is refused.
    """
    is_file = not isinstance(source, SubmitText)
    name = source.name if isinstance(source, SubmitText) else os.fspath(source)
    setting = Setting(config, os.fspath(cwd), environ, name if is_file else None, dry_run)
    reading = _Reading(setting, name, append, queue)
    for macro, value in (macros or {}).items():
        reading.define(macro, str(value))
    reading.read(source)
    description = reading.finish()
    description.rehearse()
    return description


def read_for_node(
    source: SubmitText,
    setting: Setting,
    before: Sequence[Definition],
    after: Sequence[Definition],
    append: Iterable[str],
) -> Description:
    """For a workflow, which offers a description macros that it need not use.

    One that is written inside the DAG file needs no queue statement. No job is rehearsed.
    """
    reading = _Reading(setting, source.name, append, None)
    reading.offer(before, after)
    reading.read(source)
    return reading.finish(queue_is_implied=setting.submit_file is None)


class _Reading:
    def __init__(
        self, setting: Setting, name: str, append: Iterable[str], queue: str | None
    ) -> None:
        self._setting = setting
        self._name = name
        self._table = setting.new_table()
        self._reader = Reader(
            self._table, submit=True, templates=partial(find_template, setting.config)
        )
        self._batches: list[Batch] = []
        self._jobs = self._macros_kept = 0
        self._appended: list[str] = []
        self._late: Sequence[Definition] = ()
        self._queue = queue
        for line in append:
            if _QUEUE.fullmatch(line.strip()) and not re.match(r"\s*\w+\s*=", line):
                self._queue = line
            else:
                self._appended.append(line)

    def define(self, name: str, value: str) -> None:
        self._table.define(re.sub(r"^\+", "MY.", name), value.strip(), _COMMAND_LINE)

    def offer(self, before: Sequence[Definition], after: Sequence[Definition]) -> None:
        self._late = after
        for each in before:
            self._table.define(each.name, each.value, each.where)
        for each in (*before, *after):
            self._table.mark_used(each.name)

    def read(self, source: Path | SubmitText) -> None:
        if not isinstance(source, SubmitText):
            statements = self._reader.read_file(source)
        elif len(source.text) <= MAX_FILE_BYTES:
            statements = self._reader.read_text(source.text, source.name, first=source.first_line)
        else:
            cause = f"the description is larger than the limit of {byte_size(MAX_FILE_BYTES)}"
            raise SubmitError(cause, where=source.name, remedy="Put long lists in an item file.")
        for statement in statements:
            found = _QUEUE.fullmatch(statement.text)
            if found is None:
                raise _not_understood(statement)
            if self._queue is not None:
                cause = "the description has a queue statement, and another was given beside it"
                raise SubmitError(cause, where=statement.where, remedy="Remove one of them.")
            self._add_batch(found[1] or "", statement.where, statement.lines)

    def finish(self, *, queue_is_implied: bool = False) -> Description:
        if not self._batches:
            if queue_is_implied and self._queue is None:
                self._queue = "queue"
            self._add_missing_statement()
        warnings = self._reader.warnings
        queued = set(self._batches[-1].definitions)
        if late := next((each for each in self._table.definitions() if each not in queued), None):
            name = re.sub(r"^MY\.", "+", late.name)
            warnings.append(f"{late.where}: `{name}` has no effect below the last queue statement.")
        if not self._jobs:
            warnings.append(f"{self._batches[-1].where}: the queue statement makes no jobs.")
        names = (each.name.lower() for each in self._table.definitions())
        used = set(filter(self._table.was_used, names))
        return Description(self._setting, self._batches, warnings, used)

    def _add_missing_statement(self) -> None:
        if self._queue is None:
            cause, remedy = (
                "there is no queue statement",
                "End the description with a line `queue`.",
            )
            if not self._setting.dry_run:
                raise SubmitError(cause, where=self._name, remedy=remedy)
            self._reader.warnings.append(f"{self._name}: {cause}. {remedy}")
        lines = Lines(self._queue or "", self._name, numbered=False)
        first = lines.next_line()
        text = first.text if first else ""
        found = _QUEUE.fullmatch(text)
        self._add_batch((found[1] or "") if found else text, self._name, lines)

    def _add_batch(self, arguments: str, where: str, lines: Lines) -> None:
        for each in self._late:
            self._table.define(each.name, each.value, each.where)
        for line in self._appended:
            for statement in self._reader.read_text(line, _COMMAND_LINE, numbered=False):
                raise _not_understood(statement)
        batch = QueueReader(self._table, where, lines, self._reader.warnings).read(arguments)
        self._batches.append(batch)
        self._jobs += batch.size
        self._macros_kept += len(batch.definitions)
        limit = self._setting.config[knobs.MAX_JOBS_PER_SUBMISSION]
        if self._jobs > limit:
            raise SubmitError(
                f"Number of submitted jobs would exceed MAX_JOBS_PER_SUBMISSION ({limit:,})",
                where=where,
                remedy="Submit them in parts, or raise MAX_JOBS_PER_SUBMISSION.",
            )
        if self._macros_kept > MAX_STATEMENTS_TIMES_MACROS:
            raise SubmitError(
                "the number of queue statements times the number of macros passes the limit of "
                f"{MAX_STATEMENTS_TIMES_MACROS:,}",
                where=where,
                remedy="Use one `queue NAMES from FILE`, with a row for each job.",
            )


def _not_understood(statement: Statement) -> SubmitError:
    first_word = re.split(r"[\s:]", statement.text, maxsplit=1)[0]
    key = first_word.lower()
    if key in _DAG_WORDS:
        remedy = "This looks like a DAG file, which is not a submit description."
    elif key in COMMANDS:
        remedy = f"Write `{first_word} = VALUE`."
    elif key.startswith("queue") or closest(key, ["queue"]):
        remedy = "Did you mean `queue`, with a space before any count?"
    else:
        remedy = "Write `name = value`, start a comment with `#`, or end the line above with `\\`."
    cause = f"`{shortened(statement.text)}` is neither a command nor a queue statement"
    return SubmitError(cause, where=statement.where, remedy=remedy)
