"""Sums over `Resources`. A name that is missing counts as none of it."""

from collections.abc import Iterator

from kuntur.model.slots import Resources, amounts


def less(room: Resources, taken: Resources) -> Resources:
    return {name: amount - taken.get(name, 0) for name, amount in room.items()}


def covers(room: Resources, wanted: Resources) -> bool:
    return all(amount <= room.get(name, 0) for name, amount in wanted.items())


def shortfalls(room: Resources, wanted: Resources) -> Iterator[str]:
    return (name for name, amount in amounts(wanted).items() if amount > room.get(name, 0))
