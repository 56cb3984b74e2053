"""Attributes that need no command of their own: every job's, the pool's and the user's."""

import re
from collections.abc import Iterator
from functools import partial

from kuntur.classad import UNDEFINED, Value
from kuntur.classad.ad import Stored
from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command
from kuntur.formats.submit.draft import JobDraft, Step
from kuntur.formats.version import CONDOR_VERSION, condor_platform
from kuntur.model.jobs import NODE_PLACEHOLDER

_FRESH_JOB: dict[str, Value] = {
    "MyType": "Job",
    "TargetType": "Machine",
    "Owner": UNDEFINED,
    "JobSubmitMethod": 0,
    "JobPrio": 0,
    "CurrentHosts": 0,
    "ExitStatus": 0,
    "ExitBySignal": False,
    "NumCkpts": 0,
    "NumJobStarts": 0,
    "NumJobCompletions": 0,
    "NumRestarts": 0,
    "NumSystemHolds": 0,
    "CommittedTime": 0,
    "CommittedSlotTime": 0,
    "CumulativeSlotTime": 0,
    "TotalSuspensions": 0,
    "LastSuspensionTime": 0,
    "CumulativeSuspensionTime": 0,
    "CommittedSuspensionTime": 0,
    "RemoteWallClockTime": 0.0,
    "RemoteUserCpu": 0.0,
    "RemoteSysCpu": 0.0,
    "CumulativeRemoteUserCpu": 0.0,
    "CumulativeRemoteSysCpu": 0.0,
}
_FORCED = re.compile(r"(?:\+|my\.)(.*)", re.IGNORECASE)
_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_STRING_OR_NODE = re.compile(rf'("(?:[^"\\]|\\.)*")|(?<![\w.]){NODE_PLACEHOLDER}(?![\w.])')
_STRING_REMEDY = 'The value is a ClassAd expression, so text needs double quotes: +Name = "text".'


def set_fresh_job(job: JobDraft) -> None:
    for name, value in _FRESH_JOB.items():
        job.set(name, value)
    job.set("CondorVersion", CONDOR_VERSION)
    job.set("CondorPlatform", condor_platform(job.config[knobs.ARCH]))
    job.set("QDate", job.setting.submit_time)
    job.set("EnteredCurrentStatus", job.setting.submit_time)
    if submit_file := job.setting.submit_file:
        job.set("JobSubmitFile", submit_file)
    for name, stored in _pool_attributes(job, forced=False):
        job.set(name, stored)


def set_forced_pool_attributes(job: JobDraft) -> None:
    for name, stored in _pool_attributes(job, forced=True):
        job.set(name, stored)


def _pool_attributes(job: JobDraft, *, forced: bool) -> Iterator[tuple[str, Stored]]:
    """In SUBMIT_ATTRS, a plain name is a default and a `+Name` overrides the submit commands."""
    for listed in job.config[knobs.SUBMIT_ATTRS]:
        prefixed = _FORCED.fullmatch(listed)
        name = prefixed[1] if prefixed else listed
        if bool(prefixed) == forced and (text := job.config.text(name)):
            try:
                yield name, values.expression(text)
            except KunturError as error:
                raise ConfigError(
                    f"{name}, which SUBMIT_ATTRS lists, is not an expression: {error.cause}",
                    remedy=f'If it is text, put it in double quotes: {name} = "text".',
                ) from None


def forced_attribute_steps(names: list[str]) -> Iterator[Step]:
    """A step for each `+Name` and `MY.Name`."""
    for name in names:
        if forced := _FORCED.fullmatch(name):
            yield partial(_set_forced, Command(name), forced[1])


def _set_forced(command: Command, attribute: str, job: JobDraft) -> None:
    if not _ATTRIBUTE_NAME.fullmatch(attribute):
        cause = f"`{attribute}` cannot be the name of an attribute"
        raise job.error(command, cause, "Use letters, digits and `_`, and start with a letter.")
    text = job.text(command)
    if text and NODE_PLACEHOLDER in text:
        # Outside a string it is a number, which each node's ad holds.
        text = _STRING_OR_NODE.sub(lambda found: found[1] or "Node", text)
    job.set(attribute, job.parse(command, text, _STRING_REMEDY) if text else UNDEFINED)
