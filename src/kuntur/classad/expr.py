"""An expression: a syntax tree that remembers its printed and compiled forms."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, final

from kuntur.classad.limits import MAX_TEXT, ParseError
from kuntur.classad.nodes import Chain, Node, ungrouped
from kuntur.classad.parser import parse_tree
from kuntur.classad.printer import Style, print_tree
from kuntur.classad.references import References, find_references

if TYPE_CHECKING:
    from kuntur.classad.ad import ClassAd, Value
    from kuntur.classad.compiler import Program


@final
class Expr:
    """An immutable expression, made by `parse`. Two are equal if they have the same structure."""

    def __init__(self, tree: Node) -> None:
        if isinstance(tree, str):  # as HTCondor's ExprTree is called
            raise TypeError("an Expr is made by kuntur.classad.parse(text)")
        self._tree = tree

    def evaluate(
        self, my: ClassAd | None = None, target: ClassAd | None = None, *, now: float | None = None
    ) -> Value:
        """The value, with `now` as the time. Raises EvaluationLimit if it costs too much."""
        return self._program.evaluate(my, target, now)

    @cached_property
    def references(self) -> References:
        return find_references(self._tree)

    @cached_property
    def _clauses(self) -> tuple[Expr, ...]:
        found = []
        pending = [self._tree]
        while pending:
            node = ungrouped(pending.pop())
            if isinstance(node, Chain) and node.operators[0] == "&&":
                pending.extend(reversed(node.operands))
            else:
                found.append(Expr(node))
        return tuple(found)

    @cached_property
    def _program(self) -> Program:
        # Imported late, because compiled expressions make ads, and ads hold expressions.
        from kuntur.classad.compiler import Program

        return Program(self._tree)

    @cached_property
    def _new_text(self) -> str:
        return print_tree(self._tree, Style.NEW)

    @cached_property
    def _old_text(self) -> str:
        return print_tree(self._tree, Style.OLD)

    @cached_property
    def _exact_text(self) -> str:
        return print_tree(self._tree, Style.EXACT)

    def __str__(self) -> str:
        return self._new_text

    def __repr__(self) -> str:
        return f"parse({self._exact_text!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr):
            return NotImplemented
        return self is other or self._exact_text == other._exact_text

    def __hash__(self) -> int:
        return hash(self._exact_text)

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_printed, (self._exact_text,)


class _ParseCache(dict[str, Expr]):
    """Bounded by the length of what it holds, since one text can be as long as thousands."""

    CAPACITY = 2_000_000
    ENTRY_WEIGHT = 100

    def __init__(self, *, old: bool) -> None:
        self._old = old
        self._weight = 0

    def __missing__(self, text: str) -> Expr:
        expr = Expr(parse_tree(text, old=self._old))
        if self._weight > self.CAPACITY:
            self._weight = 0
            self.clear()
        self._weight += len(text) + self.ENTRY_WEIGHT
        self[text] = expr
        return expr


_NEW = _ParseCache(old=False)
_OLD = _ParseCache(old=True)


def parse(text: str, *, old: bool = False) -> Expr:
    """Read one expression, or raise ParseError. With `old`, only `\\"` is an escape in a string."""
    if len(text) > MAX_TEXT:
        raise ParseError(
            f"the expression is longer than the limit of {MAX_TEXT:,} characters",
            remedy="Keep bulky data in a file, and name the file instead.",
        )
    return (_OLD if old else _NEW)[text]


def parse_printed(text: str) -> Expr:
    """Read what was printed, which escapes can have made longer than MAX_TEXT."""
    return _NEW[text]
