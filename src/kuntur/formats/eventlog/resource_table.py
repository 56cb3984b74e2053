"""The "Partitionable Resources" table of the classic style.

HTCondor reads a cell by the position of its column's heading, so the widths are part of the format.
"""

from functools import lru_cache

from kuntur.classad import unparse
from kuntur.formats.eventlog.fields import one_line
from kuntur.model.events import Resource

_UNITS = {
    "Disk": " (KB)",
    "Gpus": " (Average)",
    "GpusMemory": " (MB)",
    "Memory": " (MB)",
    "TimeExecute": " (s)",
    "TimeSlotBusy": " (s)",
}


@lru_cache(maxsize=64)
def format_resources(resources: tuple[Resource, ...]) -> str:
    if not resources:
        return ""
    rows = sorted(resources, key=lambda row: row.name.lower())
    usage = _column("Usage", 8, tuple([row.usage for row in rows]))
    request = _column("Request", 8, tuple([row.request for row in rows]))
    allocated = _column("Allocated", 9, tuple([row.allocated for row in rows]))
    labels = _labels(tuple([row.name for row in rows]))
    assigned = [row.assigned and unparse(one_line(row.assigned), old=True) for row in rows]
    assigned.insert(0, "Assigned" if any(assigned) else "")
    lines = map(" ".join, zip(labels, usage, request, allocated, assigned, strict=True))
    return "\n".join(lines) + "\n"


# The jobs of a cluster mostly differ in their usage alone, so the other columns are made once.
@lru_cache(maxsize=256)
def _labels(names: tuple[str, ...]) -> tuple[str, ...]:
    width = max(12, *map(len, names)) + 8
    labels = [f"\t   {one_line(name) + _UNITS.get(name, ''):{width}} :" for name in names]
    return "\tPartitionable Resources :", *labels


@lru_cache(maxsize=256)
def _column(heading: str, least_width: int, numbers: tuple[float | None, ...]) -> tuple[str, ...]:
    """The heading and the cells, of one width and with their decimal points in line."""
    no_fraction = "   " if any(number % 1 for number in numbers if number) else ""
    cells = [
        "" if number is None else f"{number:.2f}" if number % 1 else f"{int(number)}{no_fraction}"
        for number in numbers
    ]
    if heading == "Allocated" and not any(cells):
        heading = ""
    width = max(least_width, *map(len, cells))
    return heading.rjust(width), *[cell.rjust(width) for cell in cells]
