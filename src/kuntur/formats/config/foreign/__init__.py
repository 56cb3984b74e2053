"""HTCondor's knobs that Kuntur does not declare, in families that share one reason.

In a family's names, `{A,B}` stands for each of A and B, `<D>` for each daemon, `*` for any
text, and beside a `*`, `#` for a number. `NAME=a|b` gives the values that ask for what Kuntur does
anyway. A name that is spelled out wins over a `*`, and the first `*` that fits over the others.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from kuntur.formats.config.foreign.unneeded import DAEMONS, UNNEEDED
from kuntur.formats.config.foreign.unsupported import UNSUPPORTED


class Foreign(NamedTuple):
    is_unsupported: bool
    reason: str
    harmless: tuple[str, ...]


def by_name(name: str) -> Foreign | None:
    return _catalogue()[0].get(name.upper())


def by_pattern(name: str) -> Foreign | None:
    patterns = _catalogue()[1]
    return next((found for pattern, found in patterns if pattern.fullmatch(name.upper())), None)


def names() -> list[str]:
    return list(_catalogue()[0])


@cache
def _catalogue() -> tuple[dict[str, Foreign], list[tuple[re.Pattern[str], Foreign]]]:
    exact: dict[str, Foreign] = {}
    patterns = []
    for families in (UNSUPPORTED, UNNEEDED):
        for reason, words in families.items():
            for word in words.replace("<D>", f"{{{','.join(DAEMONS)}}}").split():
                form, _, harmless = word.partition("=")
                found = Foreign(families is UNSUPPORTED, reason, tuple(harmless.split("|")))
                if "*" in form:
                    pattern = "|".join(_spelled_out(form)).replace("*", r"\w*")
                    patterns.append((re.compile(pattern.replace("#", r"\d+")), found))
                else:
                    for name in _spelled_out(form):
                        exact.setdefault(name, found)
    return exact, patterns


def _spelled_out(form: str) -> Iterator[str]:
    head, brace, rest = form.partition("{")
    if not brace:
        yield form
        return
    choices, _, rest = rest.partition("}")
    for tail in _spelled_out(rest):
        yield from (head + choice + tail for choice in choices.split(","))
