"""The arguments of `use CATEGORY : name(arguments), name...`."""

import re
from collections.abc import Iterator

from kuntur.formats.macros.functions import split_arguments
from kuntur.patterns import on_demand

_USE = on_demand(r"\s*([^\s(]+)\s*(?:\((.*)\))?", re.DOTALL)
_PARAMETER = on_demand(r"\$\((\d{1,3})([?#+]?)(?::((?:[^()]|\([^()]*\))*))?\)")


def split_uses(text: str) -> Iterator[tuple[str, str]]:
    """Each template's name and argument text. Commas or spaces separate them."""
    for part in split_arguments(text):
        at = 0
        while found := _USE.match(part, at):
            yield found[1], found[2] or ""
            at = found.end()
        if part[at:].strip():
            yield part[at:].strip(), ""


def fill_parameters(template: str, arguments: str) -> str:
    """`$(1)` is the first argument, `$(0)` all, `$(0#)` their count, `$(2+)` the second onwards.

    `$(1?)` is 1 if the first is given, and `$(1:default)` stands in if it is not.
    """
    given = [part.strip() for part in split_arguments(arguments)] if arguments.strip() else []

    def fill(found: re.Match[str]) -> str:
        index, suffix = int(found[1]), found[2]
        if index == 0:
            value = str(len(given)) if suffix == "#" else arguments.strip()
        else:
            value = ",".join(given[index - 1 : None if suffix in ("+", "#") else index])
        if suffix == "?":
            return "1" if value else "0"
        return value or _PARAMETER.sub(fill, found[3] or "")

    return _PARAMETER.sub(fill, template)
