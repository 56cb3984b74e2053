"""Functions that work on expressions, not only on their values."""

from collections.abc import Callable, Sequence

from kuntur.classad.ad import Stored, to_tree
from kuntur.classad.expr import Expr, parse
from kuntur.classad.functions.conversions import to_string
from kuntur.classad.functions.regexps import Matcher
from kuntur.classad.functions.registry import always_error, builtin, special_form
from kuntur.classad.limits import ParseError
from kuntur.classad.nodes import Attribute, Node, Select, children
from kuntur.classad.printer import Style, print_tree
from kuntur.classad.scope import Closure, Result, Scope, result_tree, weigh
from kuntur.classad.values import ERROR, UNDEFINED, is_true, to_bytes

_STEPS_PER_PARSED_CHARACTER = 20
_STEPS_PER_VISITED_NODE = 8

Locator = Callable[[Scope], tuple[Scope, Stored] | None]


@builtin("eval")
def evaluate_text(scope: Scope, value: Result) -> Result:
    text = to_string(scope, value)
    if not isinstance(text, str):
        return ERROR
    scope.budget.spend(_STEPS_PER_PARSED_CHARACTER * len(text))
    try:
        expr = parse(text)
    except ParseError:
        return ERROR
    return scope.run(expr._program)


@special_form("debug")
def debug(trees: Sequence[Node], arguments: Sequence[Closure]) -> Closure:
    import logging

    if len(trees) != 1:
        return always_error
    log, expr = logging.getLogger("kuntur.classad"), Expr(trees[0])

    def run(scope: Scope) -> Result:
        value = arguments[0](scope)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s is %s", expr, print_tree(result_tree(value, scope.budget), Style.NEW))
        return value

    return run


@special_form("unparse")
def unparse_attribute(trees: Sequence[Node], _: Sequence[Closure]) -> Closure:
    match trees:
        case [Attribute(name, False)]:
            key = name.lower()
        case [Attribute() | Select()]:
            return lambda scope: ""
        case _:
            return always_error

    def run(scope: Scope) -> Result:
        if (stored := scope.ad._find(key)) is None:
            return ""
        scope.budget.spend(weigh(stored))
        return print_tree(to_tree(stored), Style.INDENTED)

    return run


def _locator(reference: Node) -> Locator:
    """Finds the attribute that an expression names, if that is all that it does."""
    if isinstance(reference, Select):
        base, key = Expr(reference.base), reference.name.lower()

        def locate(scope: Scope) -> tuple[Scope, Stored] | None:
            ad = scope.run(base._program)
            return ad.locate(key) if isinstance(ad, Scope) else None

        return locate
    if not isinstance(reference, Attribute):
        return lambda scope: None
    key = reference.name.lower()
    if reference.absolute:
        return lambda scope: scope.root().locate(key)
    return lambda scope: scope.locate_bare(key)


@special_form("unresolved")
def unresolved(trees: Sequence[Node], arguments: Sequence[Closure]) -> Closure:
    if len(trees) not in (1, 2) or not isinstance(trees[0], (Attribute, Select)):
        return always_error
    locate = _locator(trees[0])

    def run(scope: Scope) -> Result:
        if (found := locate(scope)) is None:
            return UNDEFINED
        names = _unresolved_names(*found)
        if len(arguments) == 1:
            return ",".join(names)
        pattern = arguments[1](scope)
        if not isinstance(pattern, str) or not (matcher := Matcher.compile(scope, pattern, "i")):
            return ERROR
        return any(match[0] for name in names for match in matcher.matches(to_bytes(name)))

    return run


def _unresolved_names(start: Scope, stored: Stored) -> list[str]:
    """The names that an attribute needs, directly or through others, and its ad lacks."""
    missing: dict[str, str] = {}
    followed: set[tuple[int, str]] = set()
    pending = [(start, to_tree(stored))]
    while pending:
        scope, node = pending.pop()
        scope.budget.spend(_STEPS_PER_VISITED_NODE)
        if not isinstance(node, (Attribute, Select)):
            pending.extend((scope, child) for child in reversed(children(node)))
            continue
        key, ad = node.name.lower(), _searched_ad(scope, node)
        if not isinstance(ad, Scope):
            if ad is UNDEFINED:
                written = print_tree(node, Style.NEW)
                missing.setdefault(written.lower(), written)
        elif (found := ad.locate(key)) is None:
            if ad.built_in(key) is UNDEFINED:
                missing.setdefault(key, node.name)
        elif isinstance(found[1], Expr) and (id(found[0].ad), key) not in followed:
            followed.add((id(found[0].ad), key))
            pending.append((found[0], found[1]._tree))
    prefix = "target."
    names = [missing[key][len(prefix) * key.startswith(prefix) :] for key in sorted(missing)]
    start.budget.spend(sum(map(len, names)))
    return names


def _searched_ad(scope: Scope, reference: Attribute | Select) -> Result:
    if isinstance(reference, Attribute):
        return scope.root() if reference.absolute else scope
    base = Expr(reference.base)
    scope.budget.spend(_STEPS_PER_VISITED_NODE * weigh(base))
    return scope.run(base._program)


def _declare_in_each_context(
    name: str, summary: Callable[[list[Result]], Result], of_undefined: Result
) -> None:
    @special_form(name)
    def compile_call(trees: Sequence[Node], arguments: Sequence[Closure]) -> Closure:
        if len(trees) != 2:
            return always_error
        written, locate = Expr(trees[0]), _locator(trees[0])

        def run(scope: Scope) -> Result:
            contexts = arguments[1](scope)
            if not isinstance(contexts, list):
                return of_undefined if contexts is UNDEFINED else ERROR
            # The name of an attribute stands for its expression, not for its value here.
            found = locate(scope)
            stored = written if found is None else found[1]
            return summary([_in_context(stored, context) for context in contexts])

        return run


def _in_context(stored: Stored, context: Result) -> Result:
    if not isinstance(context, Scope):
        return UNDEFINED if context is UNDEFINED else ERROR
    # Unlike other nested ads, a context lets a bare name fall through to the target.
    scope = Scope(context.ad, context.parent, context.root().target, context.budget)
    return scope.run(stored._program) if isinstance(stored, Expr) else scope.adopt(stored)


_declare_in_each_context("evalInEachContext", list, UNDEFINED)
_declare_in_each_context("countMatches", lambda values: sum(map(is_true, values)), 0)
