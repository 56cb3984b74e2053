"""What a caller of the server may do."""

from collections.abc import Iterable
from enum import StrEnum


class Right(StrEnum):
    """HTCondor's authorization levels."""

    READ = "READ"
    WRITE = "WRITE"
    DAEMON = "DAEMON"
    ADMINISTRATOR = "ADMINISTRATOR"


# In HTCondor DAEMON implies WRITE too. Not here, since a join token lies on many machines.
_IMPLIED = {Right.WRITE: {Right.READ}, Right.ADMINISTRATOR: {Right.WRITE, Right.READ}}


def with_implied(rights: Iterable[Right]) -> frozenset[Right]:
    return frozenset(each for right in rights for each in (right, *_IMPLIED.get(right, ())))


def in_order(rights: Iterable[Right]) -> list[Right]:
    chosen = set(rights)
    return [right for right in Right if right in chosen]
