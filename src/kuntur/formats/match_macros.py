"""The `$$()` macros of a job ad, which take their values from the machine that the job matched.

As in HTCondor, substitution is textual: an attribute is printed, its macros are replaced, and the
result is parsed again. So a macro inside a string gives text, and one inside an expression gives
part of that expression. What a macro puts in is never scanned for more macros.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from kuntur.classad import ClassAd, parse, unparse
from kuntur.classad.ad import Stored
from kuntur.errors import KunturError

Attributes = dict[str, Stored]

MAX_MACROS = 1000

_MACRO = re.compile(
    r"""\$\$\(
        (?: \[ (?P<expression> (?: (?! \$\$\( ) . )*? ) \]
          | (?P<name> [\w./]+ ) (?: : (?P<default> (?: [^()] | \([^()]*\) )*+ ) )?
        ) \)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPED = re.compile(r'\\(["\\])')
_RECORD_PREFIX = "MATCH_"


class MatchMacroError(KunturError):
    """A `$$()` macro has no value on the matched machine."""


def has_match_macros(items: Iterable[tuple[str, Stored]]) -> bool:
    return any(_holds_macro(name, stored) for name, stored in items)


def _holds_macro(name: str, stored: Stored) -> bool:
    if isinstance(stored, int | float):
        return False
    text = stored if isinstance(stored, str) else unparse(stored)
    return (
        "$$(" in text
        and not name.upper().startswith(_RECORD_PREFIX)
        and _MACRO.search(text) is not None
    )


def expand_match_macros(
    job: ClassAd, machine: ClassAd, *, now: float | None
) -> tuple[Attributes, Attributes]:
    """The job's attributes that hold macros, expanded; and the MATCH_* ones that record that."""
    expanded: Attributes = {}
    records: Attributes = {}
    expander = _Expander(job, machine, now, records)
    for name, stored in job.items():
        if _holds_macro(name, stored):
            expanded[name] = records[f"{_RECORD_PREFIX}EXP_{name}"] = expander.expand(stored)
    return expanded, records


class _Expander:
    def __init__(
        self, job: ClassAd, machine: ClassAd, now: float | None, records: Attributes
    ) -> None:
        self._job = job
        self._machine = machine
        self._now = now
        self._records = records
        self._count = 0

    def expand(self, stored: Stored) -> Stored:
        # A plain string skips printing and parsing, so quotes in a value cannot break it.
        if isinstance(stored, str):
            return _MACRO.sub(self._replacement, stored)
        text = _MACRO.sub(self._replacement_in_quotes, unparse(stored, old=True))
        return parse(text, old=True)

    def _replacement_in_quotes(self, macro: re.Match[str]) -> str:
        unescaped = _MACRO.fullmatch(_ESCAPED.sub(r"\1", macro[0]))
        return self._replacement(unescaped or macro).replace('"', '\\"')

    def _replacement(self, macro: re.Match[str]) -> str:
        self._count += 1
        if self._count > MAX_MACROS:
            raise _cannot_expand(macro[0][3:-1], f"A job may have {MAX_MACROS:,} such macros.")
        if macro["expression"] is not None:
            return self._evaluate(macro["expression"])
        name = macro["name"]
        if name.upper() == "DOLLARDOLLAR":
            return "$$"
        stored = self._machine.get(name, macro["default"])
        if stored is None:
            raise _cannot_expand(
                name, f"The machine has no attribute {name}. Correct it, or give a default."
            )
        self._records[_RECORD_PREFIX + name] = stored
        return stored if isinstance(stored, str) else unparse(stored, old=True)

    def _evaluate(self, source: str) -> str:
        try:
            as_text = parse(f"string({source})", old=True)
            value = as_text.evaluate(self._job, self._machine, now=self._now)
        except KunturError as error:
            raise _cannot_expand(f"[{source}]", f"Correct it: {error.cause}.") from error
        if not isinstance(value, str):
            raise _cannot_expand(f"[{source}]", f"It is {unparse(value)} on this machine.")
        return value


def _cannot_expand(body: str, remedy: str) -> MatchMacroError:
    # HTCondor's hold reason. It must not hold a macro, since it goes into the job's ad.
    return MatchMacroError(f"Cannot expand $$ expression ({body}).", remedy=remedy)
