"""Ads from a file, in place of the pool's: `-jobads`, `-file` and `-ads`."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from kuntur.classad import ClassAd, is_true, parse, parse_ads
from kuntur.cli.condor.selection import Selection
from kuntur.errors import KunturError

_BANNER = re.compile(r"^\*\*\*.*", re.MULTILINE)  # ends each ad in a history file


def read_ads(file: str) -> list[ClassAd]:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        return list(parse_ads(_BANNER.sub("", data.decode(errors="surrogateescape"))))
    except KunturError as error:
        error.where = f"{file}: {error.where}" if error.where else file
        raise


def chosen(ads: Iterable[ClassAd], selection: Selection) -> Iterator[ClassAd]:
    constraint = parse(selection.constraint or "true")
    return (ad for ad in ads if _is_named(ad, selection) and is_true(constraint.evaluate(ad)))


def _is_named(ad: ClassAd, selection: Selection) -> bool:
    return not selection.jobs or any(
        ad.get("ClusterId") == target.cluster and target.proc in (None, ad.get("ProcId"))
        for target in selection.targets
    )
