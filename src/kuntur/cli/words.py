"""Numbers, times, sizes, paths and lists of jobs as people read them."""

import itertools
import os
import time
from collections.abc import Iterable

from kuntur.formats.words import agree as agree
from kuntur.formats.words import count as count
from kuntur.formats.words import duration as duration
from kuntur.formats.words import series as series
from kuntur.model.ids import JobId


def moment(epoch: int | None) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(epoch)) if epoch else ""
    except (OverflowError, OSError, ValueError):
        return str(epoch)


def size(mebibytes: float) -> str:
    unit, factor = _unit(mebibytes)
    return f"{_scaled(mebibytes, factor)} {unit}"


def share(mebibytes: float, whole: float) -> str:
    """`0.5/8 GiB`."""
    return f"{_scaled(mebibytes, _unit(whole)[1])}/{size(whole)}"


def _unit(mebibytes: float) -> tuple[str, int]:
    larger = (("TiB", 2**20), ("GiB", 2**10))
    return next((unit for unit in larger if mebibytes >= unit[1]), ("MiB", 1))


def _scaled(mebibytes: float, factor: int) -> str:
    return f"{mebibytes / factor:.{int(factor > 1)}f}".removesuffix(".0")


def short_path(path: str) -> str:
    """Relative to the current folder, if it lies within it."""
    try:
        here = os.getcwd()
    except OSError:
        return path
    path = os.path.normpath(path)
    return "." if path == here else path.removeprefix(here + "/")


def job_ranges(jobs: Iterable[JobId], most: int = 8) -> str:
    """`12.0-12.3, 12.7 and 40 more`, with at most `most` ranges."""
    ordered = sorted(jobs)
    runs = itertools.groupby(enumerate(ordered), lambda at: (at[1].cluster, at[1].proc - at[0]))
    parts, shown = [], 0
    for _, members in itertools.islice(runs, most):
        run = [job for _, job in members]
        parts.append(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)))
        shown += len(run)
    rest = len(ordered) - shown
    return ", ".join(parts) + (f" and {rest:,} more" if rest else "")
