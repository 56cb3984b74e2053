"""Take conditions apart and put them together."""

from kuntur.classad.expr import Expr
from kuntur.classad.nodes import PRECEDENCE, Chain, Conditional, Group, Literal, Node


def clauses(expr: Expr) -> list[Expr]:
    """The conditions that `&&` joins, in order and without their parentheses.

    The whole is true exactly when all of them are.
    """
    return list(expr._clauses)


def all_of(*conditions: Expr) -> Expr:
    """`a && b && ...`, with parentheses only where they are needed. Of nothing, true."""
    return _join("&&", conditions)


def any_of(*conditions: Expr) -> Expr:
    """`a || b || ...`, with parentheses only where they are needed. Of nothing, false."""
    return _join("||", conditions)


def _join(operator: str, conditions: tuple[Expr, ...]) -> Expr:
    if len(conditions) < 2:
        return conditions[0] if conditions else Expr(Literal(operator == "&&"))
    operands: list[Node] = []
    for condition in conditions:
        match tree := condition._tree:
            case Chain(parts, [first, *_]) if first == operator:
                operands += parts
            case Chain(_, [first, *_]) if (
                first != "?:" and PRECEDENCE[first] < PRECEDENCE[operator]
            ):
                operands.append(Group(tree))
            case Conditional():
                operands.append(Group(tree))
            case _:
                operands.append(tree)
    return Expr(Chain(operands, [operator] * (len(operands) - 1)))
