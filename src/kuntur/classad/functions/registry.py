"""How a built-in function is declared, and how a call to one is compiled."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from kuntur.classad.limits import CHARACTERS_PER_STEP, MAX_STRING, string_too_long
from kuntur.classad.nodes import Node
from kuntur.classad.scope import Closure, Result, Scope
from kuntur.classad.values import ERROR, UNDEFINED, Special

Function = TypeVar("Function", bound=Callable[..., Result])
CallCompiler: TypeAlias = Callable[[Sequence[Node], Sequence[Closure]], Closure]

COMPILERS: dict[str, CallCompiler] = {}
_TAKES_STAR_ARGS = 0x04


def always_error(scope: Scope) -> Result:
    return ERROR


def builtin(*names: str) -> Callable[[Function], Function]:
    """Declare a function of the scope and of its arguments' values.

    Its signature says how many arguments it takes; a call with another count is error.
    """

    def declare(function: Function) -> Function:
        code = function.__code__
        most = float("inf") if code.co_flags & _TAKES_STAR_ARGS else code.co_argcount - 1
        least = code.co_argcount - 1 - len(function.__defaults__ or ())

        def compile_call(_: Sequence[Node], arguments: Sequence[Closure]) -> Closure:
            return _call(function, arguments) if least <= len(arguments) <= most else always_error

        COMPILERS.update(dict.fromkeys(map(str.lower, names), compile_call))
        return function

    return declare


def special_form(name: str) -> Callable[[CallCompiler], CallCompiler]:
    """Declare a function that needs its arguments as they were written. It compiles its calls."""

    def declare(compile_call: CallCompiler) -> CallCompiler:
        COMPILERS[name.lower()] = compile_call
        return compile_call

    return declare


def _call(function: Callable[..., Result], arguments: Sequence[Closure]) -> Closure:
    if len(arguments) == 1:
        (only,) = arguments

        def run(scope: Scope) -> Result:
            result = function(scope, only(scope))
            return _paid_for(result, scope) if type(result) is str else result

    elif len(arguments) == 2:
        first, second = arguments

        def run(scope: Scope) -> Result:
            result = function(scope, first(scope), second(scope))
            return _paid_for(result, scope) if type(result) is str else result

    else:

        def run(scope: Scope) -> Result:
            values = []
            for argument in arguments:  # A comprehension would cost a level of the stack.
                values.append(argument(scope))
            result = function(scope, *values)
            return _paid_for(result, scope) if type(result) is str else result

    return run


def _paid_for(text: str, scope: Scope) -> str:
    if len(text) > CHARACTERS_PER_STEP:
        if len(text) > MAX_STRING:
            raise string_too_long()
        scope.budget.spend(len(text) // CHARACTERS_PER_STEP)
    return text


def undefined_or_error(*values: Result) -> Special:
    """The value of a call with unfit arguments, where any undefined one makes it undefined."""
    return UNDEFINED if UNDEFINED in values else ERROR
