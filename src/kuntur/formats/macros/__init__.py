"""The macro language that submit and configuration files share.

A `Reader` puts a file's definitions in a `MacroTable`, follows `if`, `include`, `use`, `error` and
`warning`, and yields each other line as a `Statement`. It pauses there, so the table is as it
stood at that line:

    table = MacroTable(error=SubmitError, environ=environ, cwd=cwd, defaults=config_fallback)
    reader = Reader(table, submit=True)            # `+A` and `-A` are stored as `MY.A`
    for statement in reader.read_file(path):       # or reader.read_text(text, "name")
        statement.text, statement.where            # "queue x from (", "job.sub:7"; not expanded
        statement.lines.next_line()                # takes the next logical Line, None at the end
    reader.warnings                                # list[str], each with its place

Names ignore case. Every error is of the table's `error` class, and names its place.

    table.define(name, value, where)               # replaces a self-reference at once
    table.definition(name) -> Definition | None    # .name as spelled, .value unexpanded, .where
    table.definitions()                            # in order of first definition
    table.mark_used(name), table.was_used(name)    # get, compile and any reference mark a name
    table.get(name) -> str | None                  # expanded; None if not defined, "" if empty
    table.expand(text, where) -> str

Live variables differ from job to job. They hide definitions of the same name, and a `$(...)` in
their values is expanded. Compile once for each `queue` statement:

    live = table.declare_live(["Process", "Item"]) # replaces the earlier set; lower-case keys
    compiled = table.compile("arguments")          # None if not defined
    compiled.constant                              # the text if all jobs get the same, or None
    live["process"] = "7"; compiled.expand()       # valid until the next define or declare_live

`run_command` runs the command of `queue ... from command |` as `include` does.

Start with `reader` and `table`. Behind the table, `template` finds the `$(...)` in a value, and
`expansion` works them out with `functions`. `values` reads the result as a number or a boolean.
"""

from kuntur.formats.macros.commands import run_command
from kuntur.formats.macros.lines import Line, Lines
from kuntur.formats.macros.reader import Reader, Statement
from kuntur.formats.macros.table import Compiled, Definition, MacroTable

__all__ = [
    "Compiled",
    "Definition",
    "Line",
    "Lines",
    "MacroTable",
    "Reader",
    "Statement",
    "run_command",
]
