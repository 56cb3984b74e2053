"""The DAG file, and the other flags, that a runner's job names.

It lies outside `dag/` so that a listing of the queue need not load the reader of DAG files.
"""

from itertools import pairwise

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.formats.arguments import job_arguments

HAS_OPTIONS = "DAG_HasOptions"  # some that submitting the DAG file again would lose


def dag_files(ad: ClassAd) -> list[str]:
    """As they were given, so relative to its `Iwd`. It reads `Args` and `Arguments`."""
    return values_of(ad, "-dag")


def values_of(ad: ClassAd, *flags: str) -> list[str]:
    try:
        words = job_arguments(ad)
    except KunturError:
        return []
    return [value for flag, value in pairwise(words) if flag.lower() in flags]
