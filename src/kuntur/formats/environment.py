"""A job's environment variables, in HTCondor's two styles.

The old style (attribute `Env`) splits at a delimiter and cannot quote. The new style (attribute
`Environment`) is a list of NAME=value words, quoted like new-style arguments.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from kuntur.formats.arguments import QuotingError, is_new_style, join_new, split_new, unwrap_new

if TYPE_CHECKING:
    from kuntur.classad import ClassAd

Variables = dict[str, str | None]
"""A `$$()` macro may stand for a whole NAME=value. Until the match, it is a name with None."""

_DELIMITERS = frozenset("!#$%&*+,-/:;<>?@^`|~\x1f")


def _variables(entries: Iterable[str]) -> Variables:
    variables: Variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if name and equals:
            variables[name] = value
        elif not equals and "$$" in entry:
            variables[entry] = None
        else:
            raise QuotingError(
                f"`{entry[:40]}` is not of the form NAME=value",
                remedy="Put single quotes around a value that has spaces: \"A=1 B='two words'\".",
            )
    return variables


def parse_old(text: str, delimiter: str = ";") -> Variables:
    """Read the value of `Env`. A punctuation mark at its start replaces the delimiter."""
    if text[:1] in _DELIMITERS and not text.startswith("$$("):
        delimiter, text = text[0], text[1:]
    entries = (entry.lstrip(" \t\r") for entry in text.replace("\n", delimiter).split(delimiter))
    return _variables(entry for entry in entries if entry)


def parse_new(text: str) -> Variables:
    """Read the value of `Environment`."""
    return _variables(split_new(text))


def parse_environment(command_value: str) -> Variables:
    """Read the value of a submit file's `environment`, whichever its style."""
    if is_new_style(command_value):
        return parse_new(unwrap_new(command_value))
    return parse_old(command_value)


def _entries(variables: Mapping[str, str | None]) -> list[str]:
    ordered = sorted(variables.items())
    return [name if value is None else f"{name}={value}" for name, value in ordered]


def format_new(variables: Mapping[str, str | None]) -> str:
    """The value of `Environment`, sorted by name as HTCondor's is."""
    return join_new(_entries(variables))


def format_old(variables: Mapping[str, str | None]) -> str | None:
    """The value of `Env`, or None if that style cannot hold these variables."""
    entries = _entries(variables)
    if any(";" in entry or "\n" in entry for entry in entries):
        return None
    return ";".join(entries)


def job_environment(ad: ClassAd) -> dict[str, str]:
    """The variables that the job's description asks for."""
    new = ad.string("Environment", None)
    if new is not None:
        variables = parse_new(new)
    else:
        delimiter = ad.string("EnvDelim", None) or ";"
        variables = parse_old(ad.string("Env", ""), delimiter[0])
    return {name: value for name, value in variables.items() if value is not None}
