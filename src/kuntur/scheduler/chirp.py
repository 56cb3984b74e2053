"""What a running job may do through Chirp, and what it does to its own ad and event log."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kuntur.classad import ClassAd, EvaluationLimit, parse, unparse
from kuntur.errors import KunturError
from kuntur.model import events
from kuntur.protocol.chirp import Error, Refusal
from kuntur.scheduler import accounting
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.protection import Protection
from kuntur.scheduler.queue import Queue

_NAME = re.compile(r"[A-Za-z_]\w{0,255}", re.ASCII)
_MOST_ATTRIBUTES = 1000
_LONGEST_DELAYED = 993  # as in HTCondor
_LONGEST_INFO = 1023
_NOT_THE_JOBS = re.compile(
    r"Want(IOProxy|RemoteUpdates|DelayedUpdates|ParallelScheduling)|(Min|Max)Hosts|(First)?Node",
    re.IGNORECASE,
)
# By these, a job would reach its owner's files after all: now, or on its next machine.
_NAMING_FILES = re.compile(
    r"""Iwd|Cmd|In|Out|Err|Arg(ument)?s|Env(ironment)?|UserLog|DAGManNodesLog|x509UserProxy
    | (Should)?Transfer.*|Stream(Out|Err)|Output(Destination|Directory)|Checkpoint.*
    | (Container|Docker|Singularity).*|PreserveRelativePaths""",
    re.IGNORECASE | re.VERBOSE,
)


class Wishes(NamedTuple):
    files: bool
    updates: bool
    delayed: bool


def wishes_of(job: ClassAd) -> Wishes:
    """HTCondor gives delayed updates to every job. Here the job must ask for some part of Chirp."""
    try:
        files = job.boolean("WantIOProxy", False)
        updates = job.boolean("WantRemoteUpdates", files)
        return Wishes(files, updates, job.boolean("WantDelayedUpdates", files or updates))
    except EvaluationLimit:
        return Wishes(False, False, False)


def visible_jobs(job: Job) -> list[Job]:
    """A gang's procs share what any of its nodes sets."""
    return list(job.cluster.jobs.values()) if job.node is not None else [job]


def attribute(job: Job, name: str) -> str | None:
    ad = job.matched_ad()
    return unparse(ad[name], old=True) if name in ad else None


def read_setting(
    job: Job, name: str, source: str, protection: Protection, *, may_name_files: bool
) -> ClassAd:
    """Raises a Refusal unless the job may set this."""
    if not _NAME.fullmatch(name):
        raise Refusal(Error.INVALID, f"{name!r} is not a name for an attribute")
    try:
        protection.check_edited([name], is_administrator=False)
    except KunturError as error:
        raise Refusal(Error.NOT_AUTHORIZED, error.cause) from None
    if _NOT_THE_JOBS.fullmatch(name) or (not may_name_files and _NAMING_FILES.fullmatch(name)):
        raise Refusal(Error.NOT_AUTHORIZED, f"this job may not change its own {name}")
    own = visible_jobs(job)[0].ad
    if name not in own and len(own) >= _MOST_ATTRIBUTES:
        raise Refusal(Error.TOO_BIG, f"the job has {_MOST_ATTRIBUTES} attributes already")
    try:
        return ClassAd({name: parse(source, old=True)})
    except KunturError as error:
        why = f"the value is not a ClassAd expression: {error.cause}. Text needs double quotes"
        raise Refusal(Error.INVALID, why) from None


def set_attributes(queue: Queue, job: Job, values: ClassAd) -> None:
    for each in visible_jobs(job):
        each.ad.update(values)
        accounting.note_requests(each.ad, values)
        queue.changed(each)


def check_delayed(job: Job, name: str, source: str, patterns: Sequence[str], most: int) -> None:
    if not is_delayed(name, patterns):
        why = f"a delayed update's name must fit {' '.join(patterns)} (CHIRP_DELAYED_UPDATE_PREFIX)"
        raise Refusal(Error.NOT_AUTHORIZED, why)
    if len(source) > _LONGEST_DELAYED:
        raise Refusal(Error.TOO_BIG, f"a delayed update may have {_LONGEST_DELAYED} characters")
    if name not in job.ad and sum(is_delayed(each, patterns) for each in job.ad) >= most:
        why = f"the job has {most} such attributes already (CHIRP_DELAYED_UPDATE_MAX_ATTRS)"
        raise Refusal(Error.TOO_BIG, why)


def is_delayed(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def log(queue: Queue, job: Job, text: str) -> None:
    first = visible_jobs(job)[0]
    queue.record(first, events.Generic(first.id, queue.now, text[:_LONGEST_INFO]))
