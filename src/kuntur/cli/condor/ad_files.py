"""Ads from a file, in place of the pool's: `-jobads`, `-file`, `-ads` and `-edits`."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from kuntur.classad import ClassAd, is_true, parse_ads
from kuntur.cli.condor.flags import Given
from kuntur.cli.condor.selection import Selection, condition_of
from kuntur.errors import KunturError
from kuntur.patterns import on_demand

_FORMS = ("auto", "long", "json", "new")
_BANNER = on_demand(r"^\*\*\*.*", re.MULTILINE)  # ends each ad in a history file


def read_ads(flag: Given) -> list[ClassAd]:
    """A form that follows the flag's colon is only checked, since the text shows its own."""
    if flag.modifiers and flag.modifiers not in _FORMS:
        raise KunturError(
            f"-{flag.name}:{flag.modifiers} is not supported",
            remedy=f"Give the ads in one of these forms: {', '.join(_FORMS)}.",
        )
    file = flag.value
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        return list(parse_ads(_BANNER.sub("", data.decode(errors="surrogateescape"))))
    except KunturError as error:
        error.where = f"{file}: {error.where}" if error.where else file
        raise


def chosen(ads: Iterable[ClassAd], selection: Selection) -> Iterator[ClassAd]:
    condition = condition_of(selection)
    return (ad for ad in ads if is_true(condition.evaluate(ad)))
