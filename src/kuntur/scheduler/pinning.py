"""Find the jobs that a constraint names by id, so that the others need not be tried.

Programs ask for a job with `ClusterId == 7 && ProcId == 0`, and they ask again and again.
"""

from kuntur.classad import Expr
from kuntur.classad.nodes import Attribute, Chain, Literal, Node, Select, ungrouped
from kuntur.model.ids import Target

_DEEPEST = 3  # alternatives within alternatives
_LARGEST_ID = 2**31 - 1
_MOST_TARGETS = 1000  # each is a query of the history


def pinned(constraint: Expr | None) -> list[Target]:
    """No job outside these meets the constraint. Empty, if any job might."""
    found = [] if constraint is None else _targets(constraint._tree, _DEEPEST)
    return found if len(found) <= _MOST_TARGETS else []


def _targets(tree: Node, depth: int) -> list[Target]:
    found: list[Target] = []
    for alternative in _split(tree, "||"):
        if not (targets := _of_clauses(_split(alternative, "&&"), depth)):
            return []
        found += targets
    return found


def _of_clauses(clauses: list[Node], depth: int) -> list[Target]:
    fixed = dict(filter(None, map(_equation, clauses)))
    if "clusterid" in fixed:
        return [Target(fixed["clusterid"], fixed.get("procid"))]
    if len(clauses) < 2 or not depth:
        return []
    return next(filter(None, (_targets(clause, depth - 1) for clause in clauses)), [])


def _split(tree: Node, operator: str) -> list[Node]:
    found, pending = [], [tree]
    while pending:
        node = ungrouped(pending.pop())
        if isinstance(node, Chain) and node.operators[0] == operator:
            pending += node.operands
        else:
            found.append(node)
    return found


def _equation(clause: Node) -> tuple[str, int] | None:
    if isinstance(clause, Chain) and list(clause.operators) in (["=="], ["is"]):
        left, right = map(ungrouped, clause.operands)
        for side, other in (left, right), (right, left):
            name, value = _own_name(side), other.value if isinstance(other, Literal) else None
            if name and type(value) is int and 0 <= value <= _LARGEST_ID:
                return name, value
    return None


def _own_name(node: Node) -> str | None:
    match node:
        case Attribute(name):
            return name.lower()
        case Select(Attribute(scope, False), name) if scope.lower() == "my":
            return name.lower()
    return None
