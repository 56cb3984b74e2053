"""Turn a syntax tree into nested closures, once, so that evaluating it interprets nothing.

A program pays for all its nodes before it runs, so the closures themselves count no steps.
"""

from collections.abc import Sequence

from kuntur.classad import functions
from kuntur.classad.ad import ClassAd, Value, from_fields
from kuntur.classad.expr import Expr
from kuntur.classad.limits import CHARACTERS_PER_STEP, ParseError, evaluated_too_deeply
from kuntur.classad.names import TARGET_NAMES, key_of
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
    children,
)
from kuntur.classad.operators import (
    ARITHMETIC,
    BINARY,
    COMPARISONS,
    UNARY,
    Binary,
    subscript,
    truth,
)
from kuntur.classad.scope import (
    BUILT_IN_NAMES,
    CALLS_PER_REFERENCE,
    STEPS_PER_REFERENCE,
    Budget,
    Closure,
    Result,
    Scope,
    WrittenList,
    export,
    select,
)
from kuntur.classad.values import ERROR, INT_MAX, INT_MIN, NUMBERS, UNDEFINED, RelTime

_NO_AD = ClassAd()
_STEPS_PER_CALL = 8


class Program:
    """A compiled expression, with the most steps and Python calls that one run takes by itself."""

    __slots__ = ("_constant", "depth", "run", "steps")

    def __init__(self, tree: Node) -> None:
        self._constant: Value | None = None
        if isinstance(tree, Literal) and not isinstance(tree.value, RelTime):
            self._constant = tree.value
        self.steps = STEPS_PER_REFERENCE
        finished: list[tuple[Closure, int]] = []
        for node, count in _bottom_up(tree):
            first = len(finished) - count
            operands, depths = zip(*finished[first:], strict=True) if count else ((), ())
            depth = max(depths, default=0) + (not isinstance(node, Group))
            finished[first:] = [(_closure(node, operands), depth)]
            self.steps += _cost(node)
        self.run, self.depth = finished[0]
        # A leaf's call is counted with the reference that it follows.
        self.depth += CALLS_PER_REFERENCE - 1

    def evaluate(self, my: ClassAd | None, target: ClassAd | None, now: float | None) -> Value:
        if self._constant is not None:
            return self._constant
        budget = Budget(now)
        budget.enter(self)
        try:
            result = self.run(Scope(_NO_AD if my is None else my, None, target, budget))
            return result if type(result) is bool or type(result) is int else export(result)
        except (RecursionError, ParseError):  # Deep data, or a caller that was deep already.
            raise evaluated_too_deeply() from None


def _bottom_up(tree: Node) -> list[tuple[Node, int]]:
    """Each node after its operands, with their count. A nested ad's attributes compile apart."""
    order = []
    pending = [tree]
    while pending:
        node = pending.pop()
        operands = () if isinstance(node, Record) else children(node)
        order.append((node, len(operands)))
        pending += operands
    return order[::-1]


def _cost(node: Node) -> int:
    match node:
        case Literal(str(text)):
            return 1 + len(text) // CHARACTERS_PER_STEP
        case Chain(_, operators):
            return len(operators)
        case Call():
            return _STEPS_PER_CALL
        case _:
            return 1


def _closure(node: Node, operands: Sequence[Closure]) -> Closure:
    match node:
        case Literal(RelTime(seconds)):
            # So it is in HTCondor, where users can compare relTime("1:00:00") with a number.
            return lambda scope: float(seconds)
        case Literal(value):
            return lambda scope: value
        case Attribute(name, False):
            return _bare(key_of(name))
        case Attribute(name):
            return _selection(Scope.root, name.lower())
        case Select(Attribute(side, False), name) if side.lower() == "target":
            return _in_target(operands[0], key_of(name))
        case Select(Attribute(side, False), name) if side.lower() == "my":
            return _in_my(operands[0], key_of(name))
        case Select(_, name):
            return _selection(operands[0], key_of(name))
        case Index():
            return _binary(operands, [subscript])
        case Group():
            return operands[0]
        case Unary(operator):
            apply, operand = UNARY[operator], operands[0]
            return lambda scope: apply(operand(scope))
        case Chain(_, operators):
            return _chain(operands, operators)
        case Conditional():
            return _conditional(operands)
        case Call(name, [_, _, _]) if name.lower() == "ifthenelse":
            return _conditional(operands)
        case Call(name, arguments):
            return functions.compile_call(name.lower(), arguments, operands)
        case ListOf():
            return _list(node, operands)
        case Record():
            return _record(node)


def _bare(key: str) -> Closure:
    may_be_the_targets = key not in BUILT_IN_NAMES

    def run(scope: Scope) -> Result:
        ad = scope.ad
        stored = ad._own.get(key)
        while stored is None and ad.base is not None:  # `_find`, without the cost of a call
            ad = ad.base
            stored = ad._own.get(key)
        if type(stored) is int or type(stored) is bool:
            return stored
        if stored is None:
            if may_be_the_targets and scope.parent is None and scope.target is not None:
                stored = scope.target._find(key)
                if type(stored) is int:
                    return stored
                if (attribute := (id(scope.target), key)) in scope.budget.known:
                    return scope.budget.known[attribute]
                if stored is not None:
                    return Scope(scope.target, None, scope.ad, scope.budget).resolve(key, stored)
            if (found := scope.locate_bare(key)) is None:
                return scope.built_in(key)
            scope, stored = found
        return scope.resolve(key, stored)

    return run


def _selection(base: Closure, key: str) -> Closure:
    return lambda scope: select(base(scope), key, scope.budget)


def _in_my(my: Closure, key: str) -> Closure:
    def run(scope: Scope) -> Result:
        if scope.parent is not None:
            return select(my(scope), key, scope.budget)
        stored = scope.ad._find(key)
        if type(stored) is int or (type(stored) is str and len(stored) <= CHARACTERS_PER_STEP):
            return stored
        return scope.built_in(key) if stored is None else scope.resolve(key, stored)

    return run


def _in_target(target: Closure, key: str) -> Closure:
    has_a_meaning = key in BUILT_IN_NAMES or key in TARGET_NAMES

    def run(scope: Scope) -> Result:
        if scope.target is None or scope.parent is not None:
            return select(target(scope), key, scope.budget)
        ad = scope.target
        while (stored := ad._own.get(key)) is None and ad.base is not None:
            ad = ad.base
        if stored is None and not has_a_meaning:
            return UNDEFINED
        if (type(stored) is str and len(stored) <= CHARACTERS_PER_STEP) or (
            type(stored) is int or type(stored) is bool
        ):
            return stored
        opposite = Scope(scope.target, None, scope.ad, scope.budget)
        return opposite.built_in(key) if stored is None else opposite.resolve(key, stored)

    return run


def _chain(operands: Sequence[Closure], operators: Sequence[str]) -> Closure:
    if operators[0] in ("&&", "||"):
        return _logical(operands, decisive=operators[0] == "||")
    if operators[0] == "?:":
        return _first_defined(operands)
    if len(operators) == 1 and operators[0] in COMPARISONS:
        return _comparison(operators[0], *operands)
    if len(operators) == 1 and operators[0] in ARITHMETIC:
        return _arithmetic(operators[0], *operands)
    return _binary(operands, [BINARY[operator] for operator in operators])


def _comparison(operator: str, first: Closure, second: Closure) -> Closure:
    """Nearly all compare two integers, or a string with its like. Those need no further call."""
    compare, in_general = COMPARISONS[operator], BINARY[operator]
    of_the_same = compare(0, 0)

    def run(scope: Scope) -> Result:
        left, right = first(scope), second(scope)
        if type(left) is int and type(right) is int:
            return compare(left, right)
        return of_the_same if type(left) is str and left == right else in_general(left, right)

    return run


def _arithmetic(operator: str, first: Closure, second: Closure) -> Closure:
    combine, in_general = ARITHMETIC[operator], BINARY[operator]

    def run(scope: Scope) -> Result:
        left, right = first(scope), second(scope)
        if type(left) in NUMBERS and type(right) in NUMBERS:
            number = combine(left, right)
            if INT_MIN <= number <= INT_MAX:
                return number
        return in_general(left, right)

    return run


def _binary(operands: Sequence[Closure], operations: Sequence[Binary]) -> Closure:
    first = operands[0]
    rest = list(zip(operations, operands[1:], strict=True))
    if len(rest) == 1:
        only, second = rest[0]
        return lambda scope: only(first(scope), second(scope))

    def run(scope: Scope) -> Result:
        value = first(scope)
        for apply, operand in rest:
            value = apply(value, operand(scope))
        return value

    return run


def _logical(operands: Sequence[Closure], *, decisive: bool) -> Closure:
    """`||` if true decides, and `&&` if false does."""
    neutral = not decisive

    def run(scope: Scope) -> Result:
        outcome: Result = neutral
        for operand in operands:
            value = operand(scope)
            if value is neutral:
                continue
            if value is not decisive:
                value = truth(value)
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                outcome = UNDEFINED
        return outcome

    return run


def _first_defined(operands: Sequence[Closure]) -> Closure:
    def run(scope: Scope) -> Result:
        for operand in operands:
            if (value := operand(scope)) is not UNDEFINED:
                return value
        return UNDEFINED

    return run


def _conditional(parts: Sequence[Closure]) -> Closure:
    branches = list(zip(parts[:-1:2], parts[1::2], strict=True))
    otherwise = parts[-1]

    def run(scope: Scope) -> Result:
        for condition, branch in branches:
            holds = truth(condition(scope))
            if holds is not False:
                return branch(scope) if holds is True else holds
        return otherwise(scope)

    return run


def _list(tree: ListOf, members: Sequence[Closure]) -> Closure:
    source = Expr(tree)
    literals = [each.value for each in tree.members if isinstance(each, Literal)]
    if len(literals) == len(members) and RelTime not in map(type, literals):
        constant = WrittenList(literals)  # No evaluation changes a list, and callers get a copy.
        constant.source = source
        return lambda scope: constant

    def run(scope: Scope) -> Result:
        values = WrittenList()
        values.source = source
        for member in members:
            values.append(member(scope))
        return values

    return run


def _record(tree: Record) -> Closure:
    ad = from_fields(tree.fields)
    return lambda scope: scope.nested(ad)
