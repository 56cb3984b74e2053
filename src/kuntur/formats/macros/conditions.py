"""`if`, `elif`, `else` and `endif`, which are decided as their lines are read."""

import operator
import re
from collections.abc import Callable
from typing import Any

from kuntur.errors import KunturError
from kuntur.formats.macros import values
from kuntur.formats.macros.lines import Line
from kuntur.formats.macros.table import MacroTable
from kuntur.formats.macros.template import is_name
from kuntur.formats.version import HTCONDOR_VERSION
from kuntur.patterns import on_demand

_BRANCH = on_demand(r":?\s*(if|elif|else|endif)(?:\s+(?![\s=])(.*))?", re.IGNORECASE)
_DEFINED = on_demand(r"defined(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_VERSION = on_demand(
    r"version\s*([<>=!]=|[<>=])\s*v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", re.IGNORECASE
)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}


class _Block:
    def __init__(self, where: str, *, decided: bool) -> None:
        self.where = where
        self.decided = decided  # no later branch can be taken
        self.active = False
        self.in_else = False


class Branches:
    """The open `if` blocks of one source. `has_template` answers `if defined use A:b`."""

    def __init__(
        self, table: MacroTable, has_template: Callable[[str, str], bool], warnings: list[str]
    ) -> None:
        self._table = table
        self._has_template = has_template
        self._warnings = warnings
        self._blocks: list[_Block] = []

    @property
    def active(self) -> bool:
        return not self._blocks or self._blocks[-1].active

    @property
    def inside_block(self) -> bool:
        return bool(self._blocks)

    def take(self, line: Line) -> bool:
        """Follow the line if it is one of the four keywords."""
        found = _BRANCH.fullmatch(line.text)
        if not found:
            return False
        keyword, condition = found[1].lower(), found[2] or ""
        if keyword == "if":
            self._blocks.append(_Block(line.where, decided=not self.active))
        elif not self._blocks:
            raise self._error(f"`{keyword}` has no `if`", line.where, "Add the `if`, or remove it.")
        if keyword in ("else", "endif") and condition and condition[0] != "#":
            self._warnings.append(
                f"{line.where}: `{condition}` after `{keyword}` is ignored. "
                "For another condition, write `elif`."
            )
        block = self._blocks[-1]
        if keyword == "endif":
            self._blocks.pop()
            return True
        if block.in_else:
            raise self._error(f"`{keyword}` follows `else`", line.where, "Put `else` last.")
        block.in_else = keyword == "else"
        block.active = not block.decided and (block.in_else or self._holds(condition, line.where))
        block.decided |= block.active
        return True

    def finish(self) -> None:
        if self._blocks:
            where = self._blocks[-1].where
            raise self._error("this `if` has no `endif`", where, "Close it in the same file.")

    def _holds(self, condition: str, where: str) -> bool:
        text = self._table.expand(condition, where).strip()
        negated = text.startswith("!")
        verdict = self._decide(text.removeprefix("!").strip()) if condition else None
        if verdict is None:
            raise self._error(
                f"{text[:80]!r} is not a condition that `if` can test",
                where,
                "Use `defined NAME`, `version >= 24.0`, true, false or a number. For a comparison, "
                "write `test = $(a) > 1` and then `if $INT(test)`.",
            )
        return verdict != negated

    def _decide(self, text: str) -> bool | None:
        if not text:
            return False
        if text.lower() in values.BOOLEAN_WORDS:
            return values.BOOLEAN_WORDS[text.lower()]
        if values.is_number(text):
            return float(text) != 0
        if found := _DEFINED.fullmatch(text):
            return self._is_defined(found[1] or "")
        if found := _VERSION.fullmatch(text):
            wanted = tuple(int(part) for part in found.groups()[1:] if part is not None)
            return bool(_COMPARISONS[found[1]](HTCONDOR_VERSION[: len(wanted)], wanted))
        return None

    def _is_defined(self, subject: str) -> bool | None:
        if not subject:
            return False
        if subject.lower().startswith("use "):
            category, _, name = subject[4:].partition(":")
            return self._has_template(category.strip(), name.strip())
        # `if defined $(X)` has had X's value put in, which counts if it is a literal.
        if subject.lower() in values.BOOLEAN_WORDS or values.is_number(subject):
            return True
        self._table.mark_used(subject)
        return self._table.is_set(subject) if is_name(subject) else None

    def _error(self, cause: str, where: str, remedy: str) -> KunturError:
        return self._table.error(cause, where=where, remedy=remedy)
