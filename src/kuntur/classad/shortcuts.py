"""What Kuntur does to an ad for every job, at the speed of a dict. None of it is public."""

from kuntur.classad.ad import ClassAd, WireAd, value_to_wire
from kuntur.classad.names import NAMES

_name = NAMES.__getitem__


def keys(*names: str) -> frozenset[str]:
    return frozenset(map(_name, names))


def has_own(ad: ClassAd, names: frozenset[str]) -> bool:
    """Does it have any of these `keys`, other than from its base?"""
    return not ad._own.keys().isdisjoint(names)


def has_any(ad: ClassAd, names: frozenset[str]) -> bool:
    while ad._own.keys().isdisjoint(names):
        if ad.base is None:
            return False
        ad = ad.base
    return True


def own_among(ad: ClassAd, names: set[str]) -> WireAd:
    """Those of its own attributes that have these lower-case names, as `to_wire` gives them."""
    if names.isdisjoint(ad._own):
        return {}
    return {
        name.spelling: value
        if type(value) is int or (type(value) is str and value.isascii())
        else value_to_wire(value)
        for name, value in ad._own.items()
        if name in names
    }


def put(ad: ClassAd, **values: str | float) -> None:
    """Unchecked: each must be a plain string, boolean, real or integer of 64 bits."""
    ad._own.update(zip(map(_name, values), values.values(), strict=False))


def add(ad: ClassAd, **amounts: float) -> None:
    """Each amount is below 2**62. What is there counts as 0 unless it is such a number too."""
    own = ad._own
    for spelling, amount in amounts.items():
        name = NAMES[spelling]
        before = own[name] if name in own else ad._find(name)
        if (type(before) is int or type(before) is float) and abs(before) < 2**62:
            amount += before
        own[name] = amount
