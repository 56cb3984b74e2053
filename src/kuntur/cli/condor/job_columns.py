"""The columns of HTCondor's job tables. Scripts count their words, so no cell gains a space."""

import posixpath
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.fields import Source, date, duration
from kuntur.cli.condor.flags import Arguments
from kuntur.cli.condor.output import Printer, padded_id, plain_id, print_table
from kuntur.cli.condor.tables import Column
from kuntur.cli.condor.workflow_jobs import DEPTH, READS
from kuntur.model.jobs import Status, Universe

ON_A_MACHINE = (Status.RUNNING, Status.SUSPENDED)

_LETTERS = dict(enumerate("IRXCH>S", start=1))
_UNIVERSES = {universe.value: universe.name.title() for universe in Universe}


class JobColumn(NamedTuple):
    column: Column
    cell: Callable[[ClassAd], str]
    reads: str  # attribute names, between spaces


def job_table(layout: Sequence[JobColumn], arguments: Arguments) -> Printer:
    asked = [arguments.last("dag"), arguments.last("cputime", "currentrun", "cumulative-time")]
    others = dict(_REPLACEMENTS[f.name] for f in asked if f and f.name in _REPLACEMENTS)
    layout = [others.get(entry, entry) for entry in layout]

    def print_jobs(ads: Iterable[ClassAd]) -> None:
        rows = ([entry.cell(ad) for entry in layout] for ad in ads)
        print_table([entry.column for entry in layout], rows, arguments)

    return Printer([name for entry in layout for name in entry.reads.split()], print_jobs)


def _value(column: Column, text: str, reads: str = "") -> JobColumn:
    """`reads` is needed if the text names more than the attribute that it begins with."""
    source = cache(lambda: Source(text))  # most commands do not show this column
    return JobColumn(column, lambda ad: source().plain(ad), reads or text.split()[0])


def _date(heading: str, name: str) -> JobColumn:
    def cell(ad: ClassAd) -> str:
        return date(seconds) if (seconds := ad.integer(name, 0)) else ""

    return JobColumn(Column(heading, 11), cell, name)


def _bytes(heading: str, *names: str) -> JobColumn:
    def cell(ad: ClassAd) -> str:
        size = sum(ad.integer(name, 0) for name in names)
        power = min(max(size.bit_length() - 1, 0) // 10, 4)
        return f"{size / 1024**power:.1f} {('B ', 'KB', 'MB', 'GB', 'TB')[power]}"

    return JobColumn(Column(heading, right=True), cell, " ".join(names))


def _current_run(ad: ClassAd) -> int:
    now = int(time.time())
    is_placed = ad.integer("JobStatus", 0) in ON_A_MACHINE
    return now - ad.integer("JobCurrentStartDate", now) if is_placed else 0


def _latest_run(ad: ClassAd) -> str:
    if ad.integer("JobStatus", 0) in ON_A_MACHINE:
        return duration(_current_run(ad))
    return duration(ad.integer("LastRemoteWallClockTime", 0))


def _all_runs(ad: ClassAd) -> str:
    return duration(ad.integer("RemoteWallClockTime", 0) + _current_run(ad))


def _owner_or_node(ad: ClassAd) -> str:
    node, depth = ad.string("DAGNodeName", ""), ad.integer(DEPTH, 0)
    return f"{' ' * depth}|-{node}" if depth else node or ad.string("Owner", "???")


def _size(ad: ClassAd) -> str:
    return f"{ad.integer('MemoryUsage', ad.integer('ImageSize', 0) / 1024):4.1f}"


def _command(ad: ClassAd) -> str:
    if description := ad.string("JobDescription", ""):
        return f"({description})"
    arguments = ad.string("Arguments", "") or ad.string("Args", "")
    return f"{posixpath.basename(ad.string('Cmd', ''))} {arguments}".rstrip()


def _hold_codes(ad: ClassAd) -> str:
    subcode = ad.integer("HoldReasonSubCode", None)
    return f"{ad.integer('HoldReasonCode', 0):4d}" + ("" if subcode is None else f"/{subcode}")


_ID = JobColumn(Column(" ID", 8), padded_id, "ClusterId ProcId")
_OWNER = JobColumn(Column("OWNER", 14), lambda ad: ad.string("Owner", "???")[:14], "Owner")
_SUBMITTED = _date("  SUBMITTED", "QDate")
_RUN_TIME = JobColumn(
    Column("    RUN_TIME"), _latest_run, "LastRemoteWallClockTime JobStatus JobCurrentStartDate"
)
_ALL_RUNS = _RUN_TIME._replace(cell=_all_runs, reads=f"RemoteWallClockTime {_RUN_TIME.reads}")
_STATUS = JobColumn(
    Column("ST"), lambda ad: _LETTERS.get(ad.integer("JobStatus", 0), "?"), "JobStatus"
)
_COMMAND = JobColumn(Column("CMD"), _command, "JobDescription Cmd Arguments Args")

_REPLACEMENTS = {
    "dag": (
        _OWNER,
        JobColumn(Column("OWNER/NODENAME", 17), _owner_or_node, " ".join([*READS, "DAGNodeName"])),
    ),
    "cumulative-time": (_RUN_TIME, _ALL_RUNS),
    "cputime": (
        _RUN_TIME,
        JobColumn(
            Column("    CPU_TIME"),
            lambda ad: duration(ad.integer("RemoteUserCpu", 0)),
            "RemoteUserCpu",
        ),
    ),
}

QUEUED = (
    _ID,
    _OWNER,
    _SUBMITTED,
    _RUN_TIME,
    _STATUS,
    _value(Column("PRI"), "JobPrio ?: 0"),
    JobColumn(Column("SIZE"), _size, "MemoryUsage ImageSize"),
    _COMMAND,
)
HELD = (
    _ID,
    _OWNER,
    _date("HELD_SINCE", "EnteredCurrentStatus"),
    JobColumn(Column("CODE/SUB"), _hold_codes, "HoldReasonCode HoldReasonSubCode"),
    _value(Column("HOLD_REASON"), "HoldReason"),
)
RUNNING = (
    _ID,
    _OWNER,
    _SUBMITTED,
    _RUN_TIME,
    _value(
        Column("HOST(S)"),
        'RemoteHosts ?: RemoteHost ?: split(GlobalJobId ?: "local", "#")[0]',
        "RemoteHosts RemoteHost GlobalJobId",
    ),
)
IDLE = (
    _ID,
    _OWNER,
    JobColumn(
        Column("UNIVERSE", 9),
        lambda ad: _UNIVERSES.get(ad.integer("JobUniverse", 0), "?"),
        "JobUniverse",
    ),
    _value(Column("CPUS", right=True), "RequestCpus"),
    _value(Column("MEMORY", right=True), "RequestMemory"),
    _value(Column("STARTS", right=True), "NumShadowStarts ?: 0"),
    _value(Column("LAST_HOST"), "LastRemoteHost"),
)
TRANSFERRING = (
    _ID,
    _OWNER,
    _value(Column("RUNS", right=True), "NumJobStarts ?: 0"),
    _STATUS,
    _bytes(" INPUT", "BytesRecvd"),
    _bytes(" OUTPUT", "BytesSent"),
    _bytes(" RATE", "BytesRecvd", "BytesSent"),  # HTCondor's heading for their sum
    _value(
        Column("MISC"),
        'strcat("transfer=", TransferringInput =?= true ? "in" : "out", '
        'TransferQueued =?= true ? ",queued" : "")',
        "TransferringInput TransferQueued",
    ),
)
FINISHED = (
    JobColumn(Column(" ID", 12), plain_id, _ID.reads),
    _OWNER,
    _SUBMITTED,
    _ALL_RUNS._replace(column=Column("  RUN_TIME", 12)),
    _STATUS,
    _date("  COMPLETED", "CompletionDate"),
    _COMMAND,
)
