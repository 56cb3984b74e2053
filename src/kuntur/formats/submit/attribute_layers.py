"""A job's attributes as a stack of layers, one for each step that builds the job.

A step sees the layers below its own, and the top-most value of an attribute is the job's. Each
layer remembers what its step read, so that for the next job a step is run again only if it read
something that differs from job to job, or an attribute that has changed. A step that needs only
an aspect of an attribute, such as a path's folder, is run again only if that has changed.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from kuntur.classad import ClassAd, unparse
from kuntur.classad.ad import Stored

T = TypeVar("T")

NAMES = ""
"""Stands among the changed attributes when one has appeared or gone."""


@dataclass(eq=False, slots=True)
class Layer:
    position: int
    values: dict[str, Stored] = field(default_factory=dict)
    reads: set[str] = field(default_factory=set)
    aspects: list[tuple[str, Callable[[Stored | None], object], object]] = field(
        default_factory=list
    )
    commands: set[str] = field(default_factory=set)  # those that the description has
    differs_by_job: bool = False
    size: int = 0

    def depends_on(self, keys: set[str]) -> bool:
        return not keys.isdisjoint(self.reads) or any(each[0] in keys for each in self.aspects)


def is_same(one: Stored | None, other: Stored | None) -> bool:
    """Unlike `==`, tells 1 from 1.0 and from true."""
    if type(one) is not type(other) or one != other:
        return False
    if isinstance(one, (list, ClassAd)) and other is not None:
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
        return self._below(layer, key)

    def is_seen_from(self, layer: Layer, key: str) -> bool:
        layer.reads.add(NAMES)
        return key in layer.values or self._below(layer, key) is not None

    def aspect(self, layer: Layer, key: str, of: Callable[[Stored | None], T]) -> T:
        if key in layer.values:
            return of(layer.values[key])
        found = of(self._below(layer, key))
        layer.aspects.append((key, of, found))
        return found

    def has_new_aspect(self, layer: Layer, changed: set[str]) -> bool:
        for key, of, found in layer.aspects:
            if key in changed and of(self._below(layer, key)) != found:
                return True
        return False

    def _below(self, layer: Layer, key: str) -> Stored | None:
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
        values = layer.values
        is_same_shape = len(earlier) == len(values)
        for key, value in values.items():
            before = earlier.get(key)
            if before is not value and (before != value or not is_same(before, value)):
                changed.add(key)
                if before is None:
                    is_same_shape = False
                    insort(self._setters.setdefault(key, []), layer, key=lambda each: each.position)
        if not is_same_shape:
            changed.add(NAMES)
            for key in earlier.keys() - values.keys():
                self._setters[key].remove(layer)
                changed.add(key)
