"""The syntax tree.

A run of operators of one precedence is one flat node, so that a tree is only as deep as its text
is nested. That can still be too deep for recursion: visit trees with an explicit stack.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from kuntur.classad.values import Scalar


class Literal(NamedTuple):
    value: Scalar


class Attribute(NamedTuple):
    """`name`, or `.name` for an attribute of the outermost ad."""

    name: str
    absolute: bool = False


class Select(NamedTuple):
    """`base.name`"""

    base: Node
    name: str


class Index(NamedTuple):
    """`base[subscript]`"""

    base: Node
    subscript: Node


class Group(NamedTuple):
    """Parentheses, which are kept because HTCondor prints them."""

    inner: Node


class Unary(NamedTuple):
    operator: str
    operand: Node


class Chain(NamedTuple):
    """`a + b - c`: binary operators of one precedence, one fewer than their operands."""

    operands: Sequence[Node]
    operators: Sequence[str]


class Conditional(NamedTuple):
    """`a ? b : c ? d : e`, as the parts a, b, c, d, e."""

    parts: Sequence[Node]


class Call(NamedTuple):
    name: str
    arguments: Sequence[Node]


class ListOf(NamedTuple):
    members: Sequence[Node]


class Record(NamedTuple):
    """A nested ad. No two of its names are the same."""

    fields: Sequence[tuple[str, Node]]


Node: TypeAlias = (
    Literal
    | Attribute
    | Select
    | Index
    | Group
    | Unary
    | Chain
    | Conditional
    | Call
    | ListOf
    | Record
)

_LOOSEST_FIRST = (
    "||", "&&", "|", "^", "&", "== != is isnt", "< <= > >=", "<< >> >>>", "+ -", "* / %",
)  # fmt: skip
PRECEDENCE = {op: level for level, ops in enumerate(_LOOSEST_FIRST) for op in ops.split()}


def children(node: Node) -> Sequence[Node]:
    match node:
        case Literal() | Attribute():
            return ()
        case Chain(parts) | Conditional(parts) | Call(_, parts) | ListOf(parts):
            return parts
        case Select(only) | Group(only) | Unary(_, only):
            return (only,)
        case Index(base, subscript):
            return (base, subscript)
        case Record(fields):
            return [value for _, value in fields]


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node
