"""The files of a parallel job's nodes, which may each have their own or name the same.

Where several name one file, it is the first one's. That is usually node 0, where mpirun runs.
"""

import posixpath
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd
from kuntur.formats import transfer_plan as plan
from kuntur.formats.transfer_lists import split_file_list
from kuntur.model.jobs import NODE_PLACEHOLDER

ATTRIBUTES = ("JobUniverse", "WantParallelScheduling", "MaxHosts", "FirstNode", "TotalSubmitProcs")
"""Those that tell a parallel job, and its nodes."""

_NAMING_FILES = (
    *("Iwd", "Cmd", "In", "Out", "Err", "TransferInput", "TransferOutput"),
    *("TransferOutputRemaps", "TransferPlugins", "OutputDestination", "ContainerImageFullPath"),
)
_ALSO_EXPANDED = (*_NAMING_FILES, *(f"MATCH_EXP_{name}" for name in _NAMING_FILES))


def as_written(text: str) -> str:
    return text.replace(NODE_PLACEHOLDER, "$(Node)")


def numbers(job: ClassAd) -> range:
    """Those of the job's nodes, once it has had an attempt."""
    first = job.integer("FirstNode", 0)
    return range(first, first + job.integer("MaxHosts", 1))


def varies(job: ClassAd) -> bool:
    """Do its nodes name different files?"""
    return any(NODE_PLACEHOLDER in job.string(name, "") for name in _NAMING_FILES)


def as_node(job: ClassAd, node: int) -> ClassAd:
    """The ad with the names of that node's files."""
    ad = ClassAd(base=job)
    for name in _ALSO_EXPANDED:
        if NODE_PLACEHOLDER in (text := job.string(name, "")):
            ad[name] = text.replace(NODE_PLACEHOLDER, str(node))
    return ad


def as_each_node(job: ClassAd, nodes: range) -> Iterator[ClassAd]:
    """Only the job's own ad, if its nodes all name the same files."""
    return (as_node(job, node) for node in nodes) if varies(job) else iter([job])


def share_out(nodes: Iterable[ClassAd]) -> None:
    """Note in each ad what an earlier node names too. May raise EvaluationLimit.

    Such a stream stays in the sandbox, since two writers would tear the file. Such an output need
    not be there, since an MPI program usually has one rank write its results.
    """
    streams: set[str] = set()
    outputs: set[str] = set()
    for ad in nodes:
        own_streams, own_outputs = _streams(ad), _outputs(ad)
        if shared := [name for name, place in own_streams.items() if place in streams]:
            ad[plan.SHARED_STREAMS] = ",".join(shared)
        if shared := [name for name, place in own_outputs.items() if place in outputs]:
            ad[plan.SHARED_OUTPUTS] = ",".join(shared)
        streams.update(own_streams.values())
        outputs.update(own_outputs.values())


def _streams(job: ClassAd) -> dict[str, str]:
    targets = plan.OutputTargets(job)
    places = {
        name: targets(plan.stream_name(job, name))
        for name in ("Out", "Err")
        if plan.travels(job, name)
    }
    # A device takes any number of writers, and a $$() macro may give each machine its own file.
    return {
        name: posixpath.normpath(place)
        for name, place in places.items()
        if "$$(" not in place and (place.startswith("/dev/shm/") or not place.startswith("/dev/"))
    }


def _outputs(job: ClassAd) -> dict[str, str]:
    targets, preserve = plan.OutputTargets(job), job.boolean("PreserveRelativePaths", False)
    return {
        name: posixpath.normpath(targets(plan.sandbox_name(name, preserve) or name))
        for name in split_file_list(job.string("TransferOutput", ""))
    }
