"""How much one expression may cost, and the errors for text that is faulty or costs more."""

from typing import TypeVar

from kuntur.errors import KunturError

MAX_TEXT = 4 << 20
MAX_TOKENS = 200_000
MAX_NESTING = 200

MAX_STEPS = 500_000
CHARACTERS_PER_STEP = 32
MAX_STRING = 4 << 20
# Counted in Python calls, of which the interpreter allows 1,000 unless told otherwise.
MAX_DEPTH = 800

MAX_REGEXP_SECONDS = 0.25
MAX_PATTERN = 20_000
MAX_GROUPS = 1_000
MAX_GROUP_NESTING = 50
MAX_UNROLLED_PATTERN = 100_000

Error = TypeVar("Error", bound=KunturError)


class ParseError(KunturError):
    """Text is not a ClassAd expression, ad or attribute name, or it passes a limit."""


class EvaluationLimit(KunturError):
    """An expression needs more steps, depth, memory or regexp time than one is allowed."""


def within(place: str, error: Error) -> Error:
    """The same error, saying also what the faulty text is part of."""
    where = f"{place}, {error.where}" if error.where else place
    return type(error)(error.cause, where=where, remedy=error.remedy)


def nested_too_deeply(where: str | None = None) -> ParseError:
    return ParseError(
        f"the expression is nested more than {MAX_NESTING} levels deep",
        where=where,
        remedy="Drop needless brackets, or move inner parts into attributes of their own.",
    )


def evaluated_too_deeply() -> EvaluationLimit:
    return EvaluationLimit(
        "evaluation passed its depth limit: too many attributes and operators wait on one another",
        remedy="Shorten the chain of attributes that refer to each other.",
    )


def string_too_long() -> EvaluationLimit:
    return EvaluationLimit(
        f"the expression builds a string past the limit of {MAX_STRING:,} characters",
        remedy="Look for attributes that repeat each other's text again and again.",
    )
