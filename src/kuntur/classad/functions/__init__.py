"""The built-in functions. Importing a module here declares those that it holds.

`registry` says how to declare one. `pcre` holds none: it translates patterns for `regexps`.
"""

from collections.abc import Sequence

from kuntur.classad.functions import (  # noqa: F401
    clock,
    conversions,
    lists,
    numbers,
    process,
    reflection,
    regexps,
    string_lists,
    strings,
    versions,
)
from kuntur.classad.functions.registry import COMPILERS, always_error
from kuntur.classad.nodes import Node
from kuntur.classad.scope import Closure


def compile_call(name: str, trees: Sequence[Node], arguments: Sequence[Closure]) -> Closure:
    compiler = COMPILERS.get(name)
    return always_error if compiler is None else compiler(trees, arguments)
