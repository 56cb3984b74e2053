"""A job's attributes as a stack of layers, one for each step that builds the job.

A step sees the layers below its own, and the top-most value of an attribute is the job's. Each
layer remembers what its step read, so that for the next job a step is run again only if it read
something that differs from job to job, or an attribute that has changed.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from kuntur.classad import ClassAd, unparse
from kuntur.formats.submit.values import Stored

NAMES = ""
"""Stands among the changed attributes when one has appeared or gone."""


@dataclass(eq=False, slots=True)
class Layer:
    position: int
    values: dict[str, Stored] = field(default_factory=dict)
    reads: set[str] = field(default_factory=set)
    differs_by_job: bool = False
    size: int = 0


def is_same(one: Stored | None, other: Stored | None) -> bool:
    """Unlike `==`, tells 1 from 1.0 and from true."""
    if type(one) is not type(other) or one != other:
        return False
    if isinstance(one, list | ClassAd) and other is not None:
        return unparse(one) == unparse(other)
    return True


class Layers:
    """All keys are attribute names in lower case."""

    def __init__(self) -> None:
        self.spellings: dict[str, str] = {}
        self._setters: dict[str, list[Layer]] = {}

    def seen_from(self, layer: Layer, key: str) -> Stored | None:
        layer.reads.add(key)
        if key in layer.values:
            return layer.values[key]
        for setter in reversed(self._setters.get(key, ())):
            if setter.position < layer.position:
                return setter.values[key]
        return None

    def names_below(self, layer: Layer) -> Iterator[str]:
        layer.reads.add(NAMES)
        for key, setters in self._setters.items():
            if setters and setters[0].position < layer.position:
                yield self.spellings[key]

    def top(self, key: str) -> Stored | None:
        setters = self._setters.get(key)
        return setters[-1].values[key] if setters else None

    def compare(self, layer: Layer, earlier: dict[str, Stored], changed: set[str]) -> None:
        """Take in a layer that was just rewritten, and add what it changed to `changed`."""
        if earlier.keys() != layer.values.keys():
            changed.add(NAMES)
            for key in earlier.keys() - layer.values.keys():
                self._setters[key].remove(layer)
                changed.add(key)
            for key in layer.values.keys() - earlier.keys():
                insort(self._setters.setdefault(key, []), layer, key=lambda each: each.position)
        for key, value in layer.values.items():
            before = earlier.get(key)
            if before != value or not is_same(before, value):
                changed.add(key)
