"""Sort a cluster's jobs by what some of their attributes come to.

A sweep's jobs differ in arguments and files, which the queue's indexes never read. What is worked
out for the first job of a group then holds for the rest.
"""

from collections.abc import Iterable, Sequence

from kuntur.protocol.codec import encode
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.references import reads

_FEWEST = 4  # with fewer, sorting costs more than it saves


def alike(jobs: Sequence[Job], names: Iterable[str]) -> list[Sequence[Job]]:
    """Groups that agree on these attributes, and on all that those refer to. Each is in order."""
    if len(jobs) < _FEWEST or (shared := reads(jobs[0].cluster.ad, names=names)).dynamic:
        return [[job] for job in jobs]
    groups: dict[bytes, list[Job]] = {}
    for job in jobs:
        own = job.ad.own_among(shared.my)
        groups.setdefault(encode(own) if own else b"", []).append(job)
    found: list[Sequence[Job]] = []
    for key, group in groups.items():
        if len(group) > 1 and b'{"expr"' in key and not _stays_within(group[0], shared.my):
            found += ([job] for job in group)
        else:
            found.append(group)
    return found


def _stays_within(job: Job, names: set[str]) -> bool:
    """An expression of a job's own may read attributes that its cluster's do not."""
    own = reads(job.ad, names=names)
    return not own.dynamic and own.my <= names
