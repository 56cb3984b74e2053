"""Jobs from a file of ads, in place of the queue: `condor_q -jobads`."""

import itertools
import sys
from pathlib import Path

from kuntur.classad import ClassAd, is_true, parse, parse_ads
from kuntur.cli.condor.selection import Selection
from kuntur.errors import KunturError


def chosen_from(file: str, selection: Selection, limit: int | None) -> list[ClassAd]:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        ads = list(parse_ads(data.decode(errors="surrogateescape")))
    except KunturError as error:
        error.where = f"{file}: {error.where}" if error.where else file
        raise
    constraint = parse(selection.constraint or "true")
    chosen = (ad for ad in ads if _is_named(ad, selection) and is_true(constraint.evaluate(ad)))
    return list(itertools.islice(chosen, limit))


def _is_named(ad: ClassAd, selection: Selection) -> bool:
    return not selection.jobs or any(
        ad.get("ClusterId") == target.cluster and target.proc in (None, ad.get("ProcId"))
        for target in selection.targets
    )
