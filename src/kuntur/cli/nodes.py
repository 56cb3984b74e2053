"""What a parallel job's ads say of its nodes."""

from kuntur.classad import ClassAd
from kuntur.cli import words
from kuntur.formats import node_files
from kuntur.model.kinds import is_parallel, node_count

_MACHINES_SHOWN = 3


def count(ad: ClassAd) -> int:
    """0 for a job that is not parallel."""
    return node_count(ad) if is_parallel(ad) else 0


def cell(ad: ClassAd) -> str:
    """How many nodes the job has."""
    return f"{count(ad):,}" if count(ad) else ""


def machines(ad: ClassAd) -> str:
    """It reads `RemoteHost` and `RemoteHosts`."""
    slots = ad.string("RemoteHost", "")
    if slots and is_parallel(ad):
        slots = ad.string("RemoteHosts", slots)
    names = list(dict.fromkeys(slot.rpartition("@")[2] for slot in slots.split(",")))
    more = len(names) - _MACHINES_SHOWN
    return ",".join(names[:_MACHINES_SHOWN]) + f" +{more:,} more" * (more > 0)


def failures(ad: ClassAd) -> str:
    """Of a job whose status is node 0's. It reads `NumFailedNodes`."""
    failed = ad.integer("NumFailedNodes", 0) if is_parallel(ad) else 0
    return f"{words.count(failed, 'node')} failed" if failed else ""


def each(ad: ClassAd, most: int) -> list[ClassAd]:
    """The ad as the job's first nodes have it, as far as that changes the names of files."""
    return list(node_files.as_each_node(ad, node_files.numbers(ad)[:most])) if count(ad) else [ad]
