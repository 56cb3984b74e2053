"""Warnings for the lines of a description that nothing read."""

import re
from collections.abc import Iterator

from kuntur.formats.macros import Definition
from kuntur.formats.submit.catalog import COMMANDS
from kuntur.formats.submit.spelling import closest
from kuntur.formats.submit.topics.inactive import OTHER_UNIVERSES
from kuntur.formats.submit.topics.resources import NOT_RESOURCES

MAX_WARNINGS = 50

# Workflow tools define these for every job, whether it uses them or not.
_OFFERED = frozenset(["dag_status", "failed_count", "job", "retry", "dag_parent_names"])
_REFERENCE = re.compile(r"\$\w{0,16}\(([\w.]+)")


def unused_warnings(definitions: list[Definition], used: set[str]) -> Iterator[str]:
    """`used` holds lower-case names. A name that any line mentions as a macro counts as used."""
    mentioned = {name.lower() for each in definitions for name in _REFERENCE.findall(each.value)}
    quiet = used | mentioned | _OFFERED
    unused = {each.name.lower(): each for each in definitions if each.name.lower() not in quiet}
    loud = [each for key, each in unused.items() if "." not in key or key.startswith("jobset.")]
    for definition in loud[:MAX_WARNINGS]:
        if definition.value or definition.name.lower() not in COMMANDS:
            yield f"{definition.where}: `{definition.name}` {_why_unused(definition.name, used)}"
    if len(loud) > MAX_WARNINGS:
        yield f"{len(loud) - MAX_WARNINGS:,} more lines are not used either."


def _why_unused(name: str, used: set[str]) -> str:
    key = name.lower()
    if command := COMMANDS.get(key):
        for spelling in command.spellings:
            if spelling.lower() in used:
                return f"has no effect, because `{spelling}` is the same command."
        return f"applies only {command.needs}." if command.needs else "has no effect on this job."
    for universe, beginnings in OTHER_UNIVERSES.items():
        if key.startswith(beginnings):
            return f"applies only in the {universe} universe, which Kuntur does not have."
    meant = NOT_RESOURCES.get(key) or closest(key, COMMANDS)
    if meant:
        return f"is not a submit command; did you mean `{COMMANDS[meant].name}`?"
    return f"is not a submit command, and nothing uses $({name})."
