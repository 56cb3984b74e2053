"""Sort a cluster's jobs by what some of their attributes come to.

A sweep's jobs differ in arguments and files, which the queue's indexes never read. What is worked
out for the first job of a group then holds for the rest.
"""

from collections.abc import Iterable, Sequence

from kuntur.classad import ClassAd, Expr
from kuntur.classad.shortcuts import own_among
from kuntur.protocol.codec import encode
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.references import reads

_FEWEST = 4  # with fewer, sorting costs more than it saves


def alike(
    jobs: Sequence[Job], names: Iterable[str], exprs: Sequence[Expr] = ()
) -> list[Sequence[Job]]:
    """Groups that agree on these attributes, and on all that those refer to. Each is in order."""
    if (
        len(jobs) < _FEWEST
        or (deciding := deciding_names(jobs[0].cluster.ad, names, exprs)) is None
    ):
        return [[job] for job in jobs]
    groups: dict[bytes, list[Job]] = {}
    for job in jobs:
        own = own_among(job.ad, deciding)
        groups.setdefault(encode(own) if own else b"", []).append(job)
    found: list[Sequence[Job]] = []
    for key, group in groups.items():
        # An expression of a job's own may read attributes that its cluster's do not.
        if (
            len(group) > 1
            and b'{"expr"' in key
            and deciding_names(group[0].ad, deciding) != deciding
        ):
            found += ([job] for job in group)
        else:
            found.append(group)
    return found


def deciding_names(
    ad: ClassAd, names: Iterable[str], exprs: Sequence[Expr] = ()
) -> set[str] | None:
    """All that they read, in lower case; None if ads that agree on that could still differ."""
    found = reads(ad, names=names, exprs=exprs)
    if found.dynamic:
        return None
    if found.volatile:
        texts = (str(each).lower() for each in (*exprs, *map(ad.get, found.my)))
        if any("random(" in text for text in texts):
            return None
    return found.my
