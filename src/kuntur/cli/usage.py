"""`kuntur usage`."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import click
from msgspec import Struct

from kuntur.classad import ClassAd
from kuntur.cli import dags, jobs, nodes, options, output, words
from kuntur.cli.tables import Column, print_table
from kuntur.client.pool import Pool, connect
from kuntur.errors import PoolError
from kuntur.formats import node_files
from kuntur.model.jobs import OUT_OF_DISK, OUT_OF_MEMORY, HoldCode, Universe
from kuntur.protocol.codec import encode

_ATTRIBUTES = (
    *jobs.STATE,
    *("RequestCpus", "RequestMemory", "RequestDisk", "ResidentSetSize", "DiskUsage", "CpusUsage"),
    *("NumJobStarts", "HoldReasonCode", "HoldReasonSubCode"),
    *node_files.ATTRIBUTES,
)
_HEADROOM, _LEAST_MEBIBYTES = 1.2, 32
_CORE_SLACK = 0.1  # by which a job may pass a whole number of cores


class Spread(Struct, frozen=True):
    least: float
    median: float
    most: float


class Resource(Struct, frozen=True):
    """In cores, or MiB."""

    requested: Spread
    used: Spread
    fits: int
    cut_short: int  # jobs that were stopped for passing their request


class Report(Struct, frozen=True):
    jobs: int
    measured: int
    running: int
    resources: dict[str, Resource]


class _Reading(NamedTuple):
    requested: float
    used: float
    is_cut_short: bool = False


@click.command("usage")
@click.argument(
    "ids",
    metavar="CLUSTER...",
    nargs=-1,
    required=True,
    callback=options.targets,
    shell_complete=options.complete_id,
)
@options.as_json
def command(ids: list[str], as_json: bool) -> None:
    """Compare what jobs asked for with what they used, and say what would have fitted.

    It reads each job's latest run, in the queue or the history, and for a DAG its nodes'. Asking
    for less lets more jobs run at once.

    \b
    Examples:
      kuntur usage 12
      kuntur usage 12 13 --json
    """
    pool, total, running = connect(), 0, 0
    readings: dict[str, list[_Reading]] = {"cpus": [], "memory": [], "disk": []}
    for ad in _ads(pool, ids):
        total += 1
        if ad.integer("NumJobStarts", 0):
            running += (is_running := jobs.state(ad) in ("running", "suspended"))
            for name, reading in _read(ad, is_running=is_running).items():
                readings[name].append(reading)
    for target in ids:
        if next(jobs.anywhere(pool, [target], (), limit=1), None) is None:
            cause = f"there is no {'job' if '.' in target else 'cluster'} {target}"
            raise PoolError(cause, remedy="See `kuntur q` and `kuntur history`.")
    resources = {name: _summed(name, found) for name, found in readings.items() if found}
    report = Report(total, max(map(len, readings.values())), running, resources)
    if as_json:
        output.say(encode(report).decode())
    elif resources:
        _show(report)
    else:
        output.say(f"Nothing has been measured of {words.count(total)} yet. See `kuntur why`.")


def _ads(pool: Pool, ids: list[str]) -> Iterator[ClassAd]:
    """A DAG stands for its nodes."""
    workflows = dags.among(pool, ids)
    yield from jobs.anywhere(pool, [each for each in ids if each not in workflows], _ATTRIBUTES)
    if workflows:
        clusters = ", ".join(each.partition(".")[0] for each in workflows)
        is_node = (
            f"member(DAGManJobId, {{{clusters}}}) && JobUniverse != {Universe.SCHEDULER.value}"
        )
        yield from jobs.anywhere(pool, None, _ATTRIBUTES, constraint=is_node)


def _read(ad: ClassAd, *, is_running: bool) -> dict[str, _Reading]:
    is_held = jobs.state(ad) == "held" and ad.get("HoldReasonCode") == HoldCode.JobOutOfResources
    lack = ad.get("HoldReasonSubCode") if is_held else None
    # The first proc of a parallel job has the CPU time of all the procs' nodes.
    has_others = nodes.count(ad) and ad.get("ProcId") == 0 and ad.get("TotalSubmitProcs") != 1
    found = {}
    if "CpusUsage" in ad and not (is_running or has_others):
        cores = ad.real("CpusUsage", 0.0) / (nodes.count(ad) or 1)
        found["cpus"] = _Reading(ad.real("RequestCpus", 1.0), cores)
    if peak := ad.real("ResidentSetSize", 0.0) / 1024:
        found["memory"] = _Reading(ad.real("RequestMemory", 0.0), peak, lack == OUT_OF_MEMORY)
    if found:
        asked, used = (ad.real(name, 0.0) / 1024 for name in ("RequestDisk", "DiskUsage"))
        found["disk"] = _Reading(asked, used, lack == OUT_OF_DISK and used >= asked)
    return found


def _summed(name: str, readings: Sequence[_Reading]) -> Resource:
    used = _spread([each.used for each in readings])
    # Nobody knows what a job that was stopped would have used.
    doubled = [2 * each.requested for each in readings if each.is_cut_short]
    if name == "cpus":
        fits = max(math.ceil(used.most - _CORE_SLACK), 1)
    else:
        fits = _rounded_up(max(used.most * _HEADROOM, *doubled, _LEAST_MEBIBYTES))
    return Resource(_spread([each.requested for each in readings]), used, fits, len(doubled))


def _spread(values: list[float]) -> Spread:
    return Spread(*(round(pick(values), 2) for pick in (min, statistics.median, max)))


def _rounded_up(mebibytes: float) -> int:
    """To four steps between one power of two and the next."""
    step: int = 2 ** max(math.floor(math.log2(mebibytes)) - 2, 0)
    return math.ceil(mebibytes / step) * step


def _show(report: Report) -> None:
    still = f", of which {report.running:,} still running may use more" * bool(report.running)
    output.say(f"{report.measured:,} of {words.count(report.jobs)} measured{still}.\n")
    titles = ("REQUESTED", "MEDIAN USE", "MOST USE", "OF REQUEST")
    columns = [Column("RESOURCE"), *(Column(title, right=True) for title in titles)]
    print_table(columns, (_row(*each) for each in report.resources.items()))
    output.say("\nThese would have fitted every one:")
    for name, resource in report.resources.items():
        fits, cut_short = resource.fits, resource.cut_short
        amount = f"{fits // 1024}GB" if fits % 1024 == 0 else f"{fits}MB"
        output.say(f"    request_{name} = {fits if name == 'cpus' else amount}")
        if cut_short:
            stopped = f"{words.count(cut_short)} {words.agree(cut_short, 'was', 'were')} stopped"
            output.say(f"    # a guess, since {stopped} for wanting more {name}", "yellow")


def _row(name: str, resource: Resource) -> list[str]:
    amount: Callable[[float], str] = "{:g}".format if name == "cpus" else _size
    asked, used = resource.requested, resource.used
    requested = " to ".join(dict.fromkeys(map(amount, (asked.least, asked.most))))
    share = f"{used.most / asked.most:.0%}" if asked.most else ""
    return [name, requested, amount(used.median), amount(used.most), share]


def _size(mebibytes: float) -> str:
    return words.size(math.ceil(mebibytes))
