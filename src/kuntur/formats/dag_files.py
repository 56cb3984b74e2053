"""The DAG file that a runner's job names."""

from itertools import pairwise

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.formats.arguments import job_arguments


def dag_files(ad: ClassAd) -> list[str]:
    """As they were given, so relative to its `Iwd`. It reads `Args` and `Arguments`."""
    try:
        words = job_arguments(ad)
    except KunturError:
        return []
    return [file for flag, file in pairwise(words) if flag.lower() == "-dag"]
