"""Suggestions for a name that is nearly right."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is probably a slip for. Case and underscores do not count."""
    candidates = {_bare(candidate): candidate for candidate in reversed(list(known))}
    bare = _bare(name)
    swapped = (key for key in candidates if len(key) > 2 and sorted(key) == sorted(bare))
    matches = get_close_matches(bare, candidates, n=1, cutoff=0.8) or list(swapped)
    return candidates[matches[0]] if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """The remedy for a value that is not one of a few choices."""
    meant = closest(name, known)
    return f"Did you mean `{meant}`?" if meant else f"Use one of: {', '.join(known)}."


def _bare(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
