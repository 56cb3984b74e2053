"""Find what an expression reads, so that its value can be cached until one of those changes."""

from typing import NamedTuple

from kuntur.classad.names import OWN_NAMES, ROOT_NAMES, TARGET_NAMES
from kuntur.classad.nodes import Attribute, Call, Node, Select, children

_OWN_AD = OWN_NAMES | ROOT_NAMES | {"parent"}
_EITHER_AD = _OWN_AD | TARGET_NAMES
_VOLATILE = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "random"})
_VOLATILE_WITHOUT_ARGUMENTS = frozenset({"abstime", "formattime"})
_DYNAMIC = frozenset({"eval", "unresolved"})


class References(NamedTuple):
    """Lower-case names. They may include more than is read, but unless `dynamic`, never less.

    The first argument of `countMatches` or `evalInEachContext` is evaluated inside other ads, so
    its names may be sought on either side of a match.
    """

    bare: frozenset[str]
    my: frozenset[str]
    target: frozenset[str]
    volatile: bool
    """It reads the clock or a random number, so the same ads can give another value."""
    dynamic: bool
    """It can read attributes that its text does not name, as `eval()` and `MY[name]` do."""


def find_references(root: Node) -> References:
    bare: set[str] = set()
    my: set[str] = set()
    target: set[str] = set()
    volatile = dynamic = False
    pending = [root]
    while pending:
        node = pending.pop()
        match node:
            case Select(Attribute(scope, False), name) if scope.lower() in _EITHER_AD:
                (my if scope.lower() in _OWN_AD else target).add(name.lower())
                continue
            case Select(_, name):
                # What a nested ad lacks is sought in the ad around it, which may be either one.
                my.add(name.lower())
                target.add(name.lower())
            case Attribute(name, absolute):
                (my if absolute else bare).add(name.lower())
            case Call(name, arguments):
                function = name.lower()
                dynamic |= function in _DYNAMIC
                volatile |= function in _VOLATILE
                volatile |= function in _VOLATILE_WITHOUT_ARGUMENTS and not arguments
        pending.extend(children(node))
    everything = bare | my | target
    volatile |= "currenttime" in everything
    dynamic |= not everything.isdisjoint(_EITHER_AD)
    return References(frozenset(bare), frozenset(my), frozenset(target), volatile, dynamic)
