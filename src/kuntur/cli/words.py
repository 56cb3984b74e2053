"""Numbers, times, sizes, paths and lists of jobs as people read them."""

import itertools
import os
import time
from collections.abc import Iterable

from kuntur.formats.words import agree as agree
from kuntur.formats.words import count as count
from kuntur.formats.words import duration as duration
from kuntur.formats.words import fine_duration as fine_duration
from kuntur.formats.words import series as series
from kuntur.model.ids import JobId

_SPANS_SHOWN = 8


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


def job_ranges(jobs: Iterable[JobId]) -> str:
    ordered, spans = sorted(jobs), []
    runs = itertools.groupby(enumerate(ordered), lambda at: (at[1].cluster, at[1].proc - at[0]))
    for (cluster, _), members in runs:
        procs = [job.proc for _, job in members]
        spans.append((cluster, procs[0], procs[-1]))
    return ranges(spans, len(ordered))


def ranges(spans: Iterable[tuple[int, int, int]], total: int) -> str:
    """`12.0-12.3, 12.7 and 40 more`. A span is a cluster with its first and last proc."""
    parts = []
    for cluster, first, last in itertools.islice(spans, _SPANS_SHOWN):
        joint = ", " if last == first + 1 else "-"
        parts.append(f"{cluster}.{first}" + f"{joint}{cluster}.{last}" * (last != first))
        total -= last - first + 1
    return ", ".join(parts) + f" and {total:,} more" * bool(total)
