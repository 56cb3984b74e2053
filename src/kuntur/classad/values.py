"""The scalar values of the language, and the C rules that they follow.

Integers have 64 bits. A string is a sequence of bytes, held as the `str` that UTF-8 with
`surrogateescape` makes of them, and only its ASCII letters have a case.
"""

import enum
from typing import Final, NamedTuple, TypeAlias

INT_MIN = -(1 << 63)
INT_MAX = (1 << 63) - 1
NUMBERS = frozenset({bool, int, float})


class Special(enum.Enum):
    """The two values that stand for "no value". Test them with `is`."""

    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.value

    def __bool__(self) -> bool:
        return False


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR


class AbsTime(NamedTuple):
    """A moment, in seconds since 1970, and the zone that shows it, in seconds east of UTC."""

    seconds: int
    offset: int = 0


class RelTime(NamedTuple):
    """A length of time."""

    seconds: float


Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime


def is_true(value: object) -> bool:
    """Whether a value satisfies a requirement: it is true, or a number other than zero."""
    return value is True or (isinstance(value, (int, float)) and value != 0)


def wrap(number: int) -> int:
    """The integer that a 64-bit register would hold."""
    if INT_MIN <= number <= INT_MAX:
        return number
    return (number - INT_MIN) % (1 << 64) + INT_MIN


def truncate(real: float) -> int:
    """Drop the fraction. What does not fit in 64 bits gives the least integer, as on x86."""
    return int(real) if INT_MIN <= real <= INT_MAX else INT_MIN


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # Half a UTF-16 pair, which JSON can smuggle in.
        return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
