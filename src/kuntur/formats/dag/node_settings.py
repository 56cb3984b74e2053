"""The statements that say something of one node, or of ALL_NODES."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from kuntur.formats.dag.model import Abort, Script, Variable
from kuntur.formats.dag.words import Words
from kuntur.formats.words import shortened

Change = tuple[str, dict[str, object]]  # the node's name, and new values for its fields

_PAIR = re.compile(
    r"""\s*(\+?[\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'|([^\s"']\S*))""", re.ASCII
)
_ESCAPE = re.compile(r"\\(.)")
_STREAMS: dict[str, Literal["STDOUT", "STDERR", "ALL"]] = {
    "STDOUT": "STDOUT",
    "STDERR": "STDERR",
    "ALL": "ALL",
}


def variables(words: Words, warnings: list[str]) -> Iterator[Variable]:
    order = words.option("PREPEND", "APPEND")
    text, at = words.rest(), 0
    if not text:
        raise words.fault("VARS lacks a variable")
    while at < len(text):
        if not (pair := _PAIR.match(text, at)):
            raise words.fault(
                f"cannot read a variable in `{shortened(text[at:].strip())}`",
                'Write NAME="VALUE", with \\" for a quote and \\\\ for a backslash in the value.',
            )
        name, value, at = pair[1], pair[2] or pair[3] or "", pair.end()
        if name.lower().startswith("queue"):
            raise words.fault(f"the variable {name} begins with `queue`", "Rename it.")
        if "\\" in value:
            if odd := next((each for each in _ESCAPE.findall(value) if each not in "\\\"'"), None):
                warnings.append(f"{words.where}: `\\{odd}` is read as `{odd}`. Write `\\\\{odd}`.")
            value = _ESCAPE.sub(r"\1", value)
        name = f"My.{name[1:]}" if name[0] == "+" else name
        yield Variable(name, pair[4] or value, order == "APPEND" if order else None)


def _script(words: Words) -> Change:
    script = Script((), words.where)
    while option := words.option("DEFER", "DEBUG"):
        if option == "DEFER":
            status, seconds = words.integer("the status", 1), words.integer("the delay", 0)
            script = script._replace(defer_status=status, defer_seconds=seconds)
        else:
            file, streams = words.take("a file"), _STREAMS[words.choice(*_STREAMS)]
            script = script._replace(debug_file=file, debug_streams=streams)
    kind, node = words.choice("PRE", "POST", "HOLD"), words.take("a node")
    # As in HTCondor, quotes mean nothing in the arguments.
    command = (words.take("a program"), *words.rest().split())
    return node, {kind.lower(): script._replace(command=command)}


def _retry(words: Words) -> Change:
    node = words.take("a node")
    fields: dict[str, object] = {"retries": words.integer("the number of retries", 0)}
    if words.option("UNLESS-EXIT"):
        fields["unless_exit"] = words.integer("the status")
    return node, fields


def _abort(words: Words) -> Change:
    node, status = words.take("a node"), words.integer("the status")
    returns = words.integer("the DAG's status", 0, 255) if words.option("RETURN") else None
    return node, {"abort": Abort(status, returns)}


def _pre_skip(words: Words) -> Change:
    return words.take("a node"), {"pre_skip": words.integer("the status", 1, 255)}


def _priority(words: Words) -> Change:
    return words.take("a node"), {"priority": words.integer("the priority")}


def _done(words: Words) -> Change:
    return words.take("a node"), {"done": True}


CHANGES: dict[str, Callable[[Words], Change]] = {
    "SCRIPT": _script,
    "RETRY": _retry,
    "ABORT-DAG-ON": _abort,
    "PRE_SKIP": _pre_skip,
    "PRIORITY": _priority,
    "DONE": _done,
}
