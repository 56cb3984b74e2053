"""Attribute names: they ignore case, keep their spelling, and are shared between ads."""

from kuntur.classad.limits import ParseError

KEYWORDS = frozenset({"error", "false", "is", "isnt", "true", "undefined"})
# What stands for a whole ad, unless an attribute has the name.
OWN_NAMES = frozenset({"my", "self"})
ROOT_NAMES = frozenset({"root", "toplevel"})
TARGET_NAMES = frozenset({"target", "other"})

_MOST_SHARED = 20_000
_LONGEST_SHARED = 200


def is_identifier(name: str) -> bool:
    """Whether a name can be written without quotes."""
    return name.isascii() and name.isidentifier() and name.lower() not in KEYWORDS


def is_allowed(name: str) -> bool:
    """Whether both syntaxes can write a name on one line and read it back."""
    return name != "" and name.isprintable() and "\\" not in name


class Name(str):
    """A name in lower case that remembers how it was spelled.

    As a dict key it is found by the plain lower-case string, so an ad needs one dict, not two.
    """

    __slots__ = ("label", "printed", "spelling")
    spelling: str
    label: str  # As it stands before the `=` of an old-syntax line.
    printed: tuple[object, str]  # The last value that was printed under it, and its line.


class _Names(dict[str, Name]):
    def __missing__(self, spelling: str) -> Name:
        if not is_allowed(spelling):
            raise ParseError(
                f"{spelling[:60]!r} cannot be the name of an attribute",
                remedy="Use letters, digits and underscores.",
            )
        name = Name(spelling.lower())
        name.spelling = spelling
        name.label = spelling if is_identifier(spelling) else quote_old(spelling)
        name.printed = None, ""
        if len(spelling) <= _LONGEST_SHARED:
            if len(self) >= _MOST_SHARED:
                self.clear()
            self[spelling] = name
        return name


def quote_old(name: str) -> str:
    return "'" + name.replace("'", "\\'") + "'"


NAMES = _Names()


def key_of(spelling: str) -> str:
    """What to look a name up by: the very object that ads hold, which is found soonest."""
    return NAMES[spelling] if is_allowed(spelling) else spelling.lower()
