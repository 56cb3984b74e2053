"""Print a syntax tree as HTCondor does, space for space, except where that would not parse back."""

import enum
import math
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from kuntur.classad import literals, names, times
from kuntur.classad.nodes import (
    Attribute,
    Call,
    Chain,
    Conditional,
    Group,
    Index,
    ListOf,
    Literal,
    Node,
    Record,
    Select,
    Unary,
)
from kuntur.classad.values import AbsTime, RelTime, Scalar

T = TypeVar("T")


class Style(enum.Enum):
    NEW = enum.auto()
    OLD = enum.auto()
    EXACT = enum.auto()  # New syntax that loses nothing: a real may need a 17th digit.
    INDENTED = enum.auto()  # New syntax with a line for each member, as unparse() gives.


_OLD_OPERATORS = {"is": "=?=", "isnt": "=!="}
_MOST_INDENTATION = 80

# Text, a node still to be printed, or a change of indentation.
Piece: TypeAlias = Node | str | int


def print_tree(root: Node, style: Style) -> str:
    printed = []
    indentation = 0
    pending: list[Piece] = [root]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            printed.append(
                piece + " " * min(indentation, _MOST_INDENTATION) if piece == "\n" else piece
            )
        elif isinstance(piece, int):
            indentation += piece
        elif isinstance(piece, Literal):
            printed.append(print_scalar(piece.value, style, ends_line=not pending))
        else:
            pending.extend(reversed(_pieces(piece, style)))
    return "".join(printed)


def print_scalar(value: Scalar, style: Style, *, ends_line: bool = True) -> str:
    if type(value) is int:
        return str(value)
    if isinstance(value, str):
        if style is Style.OLD:
            return literals.quote_old(value, ends_line=ends_line)
        return literals.quote(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        text = literals.format_real(value, old=style is Style.OLD)
        if style is Style.EXACT and math.isinf(value):
            return "1E999" if value > 0 else "-1E999"
        if style is Style.EXACT and math.isfinite(value) and float(text) != value:
            return f"{value:.16E}"
        return text
    if isinstance(value, AbsTime):
        text = times.format_abstime(value)
        if style is Style.EXACT and times.parse_abstime(text) != value:
            return f"absTime({value.seconds},{value.offset})"
        return f'absTime("{text}")'
    if isinstance(value, RelTime):
        text = times.format_reltime(value)
        if style is Style.EXACT and times.parse_reltime(text) != value:
            return print_scalar(float(value.seconds), style)  # Which is what it evaluates to.
        return f'relTime("{text}")'
    return str(value)


def print_flat_record(fields: Sequence[tuple[str, Scalar]], style: Style) -> str:
    """As `print_tree` would, in any style but the indented one."""
    entries = [
        f"{_reference(name, style)} = {print_scalar(value, style, ends_line=False)}"
        for name, value in in_print_order(fields)
    ]
    return f"[ {'; '.join(entries)} ]"


def in_print_order(fields: Sequence[tuple[str, T]]) -> list[tuple[str, T]]:
    """HTCondor keeps an ad's attributes by the length of their names, then by alphabet."""
    return sorted(fields, key=lambda field: (len(field[0]), field[0].lower()))


def _pieces(node: Node, style: Style) -> Sequence[Piece]:
    match node:
        case Attribute(name, absolute):
            return ["." * absolute + _reference(name, style)]
        case Select(Literal(int(number)) as base, name) if not isinstance(number, bool):
            return [base, " ." + _name(name, style)]  # `1.x` would begin a real.
        case Select(base, name):
            return [base, "." + _name(name, style)]
        case Index(base, subscript):
            return [base, "[", subscript, "]"]
        case Group(inner):
            return ["(", inner, ")"]
        case Unary("-", operand) if style is Style.EXACT:
            return [" - ", operand]  # The space keeps it from merging with a number.
        case Unary(operator, operand):
            return [" " + operator, operand]
        case Chain(operands, operators):
            spelling = _OLD_OPERATORS if style is Style.OLD else {}
            return _between(operands, [f" {spelling.get(op, op)} " for op in operators])
        case Conditional(parts):
            return _between(parts, [" ? ", " : "] * (len(parts) // 2))
        case Call(name, arguments):
            return [_name(name, style) + "(", *_with_commas(arguments), ")"]
        case ListOf(members):
            return _block("{", [[member] for member in members], ",", "}", style)
        case Record(fields):
            ordered = in_print_order(fields)
            entries = [(_reference(name, style) + " = ", value) for name, value in ordered]
            return _block("[", entries, "; ", "]", style)
        case Literal():
            return [node]


def _block(
    opening: str, entries: Sequence[Sequence[Piece]], separator: str, closing: str, style: Style
) -> list[Piece]:
    lead = ["\n"] if style is Style.INDENTED else []
    body = [piece for entry in entries for piece in (*lead, *entry, separator)][:-1]
    if not lead:
        return [opening + " ", *body, " " + closing]
    step = 3 if opening == "{" else 4
    return [step, "\n", opening, step, *body, -step, "\n", closing, -step]


def _between(nodes: Sequence[Node], separators: Sequence[str]) -> list[Piece]:
    pieces: list[Piece] = list(nodes[:1])
    for separator, node in zip(separators, nodes[1:], strict=True):
        pieces += (separator, node)
    return pieces


def _with_commas(nodes: Sequence[Node]) -> list[Piece]:
    return _between(nodes, "," * (len(nodes) - 1))


def _name(name: str, style: Style) -> str:
    if names.is_identifier(name):
        return name
    return names.quote_old(name) if style is Style.OLD else literals.quote(name, "'")


def _reference(name: str, style: Style) -> str:
    # The quotes change nothing, but HTCondor prints them.
    return f"'{name}'" if name.lower() == "parent" else _name(name, style)
