"""Which attributes an expression reads, through any number of other attributes."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kuntur.classad import ClassAd, Expr, Value


@dataclass(slots=True)
class Reads:
    """Lower-case names, present or not, of each of two ads."""

    my: set[str] = field(default_factory=set)
    target: set[str] = field(default_factory=set)
    volatile: bool = False  # the clock or a random number
    dynamic: bool = False  # attributes that no text names, as with eval()

    def may_vary(self) -> bool:
        """Could the value differ from one target, or one moment, to the next?"""
        return bool(self.target) or self.volatile or self.dynamic


def reads(
    my: ClassAd,
    target: ClassAd | None = None,
    *,
    names: Iterable[str] = (),
    exprs: Iterable[Expr] = (),
) -> Reads:
    """What evaluating `my`'s attributes `names`, and `exprs` in its scope, may read."""
    found = Reads()
    sides = ((my, found.my), (target or ClassAd(), found.target))
    pending: list[tuple[int, Value | Expr | None]] = [(0, expr) for expr in exprs]

    def visit(side: int, name: str) -> None:
        ad, seen = sides[side]
        if name not in seen:
            seen.add(name)
            pending.append((side, ad.get(name)))

    for name in names:
        visit(0, name.lower())
    while pending:
        side, stored = pending.pop()
        if isinstance(stored, ClassAd | list):
            members = stored.values() if isinstance(stored, ClassAd) else stored
            pending += ((side, member) for member in members)
        elif isinstance(stored, Expr):
            references = stored.references
            found.volatile |= references.volatile
            found.dynamic |= references.dynamic
            for name in references.my | references.bare:
                visit(side, name)
            for name in references.target | {n for n in references.bare if n not in sides[side][0]}:
                visit(1 - side, name)
    return found
