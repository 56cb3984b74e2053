"""The ClassAd language: parse, evaluate and print expressions and ads as HTCondor does.

>>> job = ClassAd({"RequestMemory": 2048, "Requirements": parse("Memory >= RequestMemory")})
>>> job.evaluate("Requirements", target=ClassAd({"Memory": 4096}))
True

Start with `ad` and `expr`. Text goes through `lexer` and `parser` to a tree of `nodes`, which
`printer` turns back into text and `compiler` into closures. Those run in a `scope`, within
`limits`, on the `values` that `operators` and `functions/` work with.

Only `__all__` is public. The other names here, and `pairing` and `shortcuts`, serve Kuntur itself.
"""

from kuntur.classad.ad import ClassAd, Value, unparse
from kuntur.classad.ad import WireAd as WireAd
from kuntur.classad.expr import Expr, parse
from kuntur.classad.limits import EvaluationLimit, ParseError
from kuntur.classad.logic import all_of as all_of
from kuntur.classad.logic import any_of as any_of
from kuntur.classad.logic import clauses as clauses
from kuntur.classad.reading import parse_ads
from kuntur.classad.references import References as References
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Special, is_true

__all__ = [
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "ClassAd",
    "EvaluationLimit",
    "Expr",
    "ParseError",
    "RelTime",
    "Special",
    "Value",
    "is_true",
    "parse",
    "parse_ads",
    "unparse",
]
