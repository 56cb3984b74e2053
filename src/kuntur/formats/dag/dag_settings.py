"""The statements that say something of the whole DAG, and so count for nothing in a splice."""

import os
import re
from collections.abc import Callable

from kuntur.errors import KunturError, SubmitError
from kuntur.formats.dag.model import Dag, DotFile, StatusFile
from kuntur.formats.dag.words import Words
from kuntur.formats.macros.values import split_words
from kuntur.formats.words import shortened

_ATTRIBUTE = re.compile(r"(?:\+|my\.)?([a-z_]\w*)\s*=\s*(\S.*)", re.IGNORECASE | re.ASCII)
_DELIMITERS = ";|!#$%&*+,-/:<>?@^`~"


def environment_pairs(text: str) -> dict[str, str]:
    """`A=1;B=2`. A first character that is punctuation takes the place of the semicolon."""
    text = text.strip()
    delimiter = text[0] if text and text[0] in _DELIMITERS else ";"
    pairs = {}
    for entry in filter(str.strip, text.split(delimiter)):
        name, equals, value = entry.partition("=")
        if not equals or len(name.split()) != 1:
            remedy = (
                "Write NAME=VALUE;NAME=VALUE, or |NAME=VALUE|NAME=VALUE if a value holds a `;`."
            )
            raise KunturError(f"`{shortened(entry.strip())}` sets no variable", remedy=remedy)
        pairs[name.strip()] = value.strip()
    return pairs


def use_config(dag: Dag, path: str, where: str) -> None:
    if dag.config_file and os.path.realpath(dag.config_file) != os.path.realpath(path):
        cause = f"Conflicting DAGMan config files specified: {dag.config_file} and {path}"
        raise SubmitError(cause, where=where, remedy="Put the settings into one file.")
    dag.config_file, dag.config_where = path, where


def _config(dag: Dag, words: Words, folder: str) -> None:
    use_config(dag, os.path.join(folder, words.take("a file")), words.where)


def _attribute(dag: Dag, words: Words, folder: str) -> None:
    if not (found := _ATTRIBUTE.fullmatch(words.rest())):
        raise words.fault("SET_JOB_ATTR needs a name and a value")
    if "$" not in found[2]:
        from kuntur.classad import parse

        try:
            parse(found[2], old=True)
        except KunturError as error:
            cause = f"the value of {found[1]} is not an expression: {error.cause}"
            raise words.fault(cause, "Put text in double quotes.") from None
    dag.job_attributes.append((found[1], found[2]))


def _environment(dag: Dag, words: Words, folder: str) -> None:
    action, text = words.choice("GET", "SET"), words.rest()
    if not text:
        raise words.fault("ENV lacks a variable")
    if action == "GET":
        dag.env_get += split_words(text)
        return
    try:
        dag.env_set |= environment_pairs(text)
    except KunturError as error:
        raise words.fault(error.cause, error.remedy) from None


def _dot(dag: Dag, words: Words, folder: str) -> None:
    dot = DotFile(words.take("a file"))
    while option := words.option("UPDATE", "DONT-UPDATE", "OVERWRITE", "DONT-OVERWRITE", "INCLUDE"):
        if option == "INCLUDE":
            dot = dot._replace(header=words.take("a file to include"))
        elif option.endswith("UPDATE"):
            dot = dot._replace(update=option == "UPDATE")
        else:
            dot = dot._replace(overwrite=option == "OVERWRITE")
    dag.dot_file = dot


def _status_file(dag: Dag, words: Words, folder: str) -> None:
    status = StatusFile(words.take("a file"))
    while words:
        if words.option("ALWAYS-UPDATE"):
            status = status._replace(always_update=True)
        else:
            status = status._replace(seconds=words.integer("the time between updates", 0))
    if dag.status_file:
        _keep_first(dag, words, dag.status_file.path)
    else:
        dag.status_file = status


def _jobstate_log(dag: Dag, words: Words, folder: str) -> None:
    path = words.take("a file")
    if dag.jobstate_log:
        _keep_first(dag, words, dag.jobstate_log)
    else:
        dag.jobstate_log = path


def _keep_first(dag: Dag, words: Words, first: str) -> None:
    dag.warnings.append(
        f"{words.where}: this has no effect, as {words.keyword} is {first} already."
    )


SETTINGS: dict[str, Callable[[Dag, Words, str], None]] = {
    "CONFIG": _config,
    "SET_JOB_ATTR": _attribute,
    "ENV": _environment,
    "DOT": _dot,
    "NODE_STATUS_FILE": _status_file,
    "JOBSTATE_LOG": _jobstate_log,
}
