"""Decode what is stored, and make stand-ins for what cannot be decoded.

SQLite lets any column hold a value of any type, so nothing that it returns is taken on trust.
"""

import zlib
from typing import Any, NamedTuple, TypeVar

from kuntur.classad import ClassAd, ParseError
from kuntur.model.jobs import Status
from kuntur.protocol.api import JobsLine, WireAd
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.scheduler.damage import UNREADABLE, set_aside
from kuntur.scheduler.jobs import JobState
from kuntur.scheduler.protection import OWNED_ATTRIBUTES

T = TypeVar("T")

LARGEST = 2**62
# Stored twice, so that a cluster whose ad is lost still has an owner and an event log.
_ESSENTIAL = (
    *OWNED_ATTRIBUTES, "QDate", "Cmd", "Iwd", "JobUniverse", "UserLog", "UserLogUseXML",
    "DAGManNodesLog", "JobLeaseDuration", "JobMaterializeLimit", "JobMaterializeMaxIdle",
    "WantParallelScheduling",
)  # fmt: skip
_LONGEST_PROBLEM = 200

_decode_ad = Decoder[WireAd](WireAd)
_decode_object = Decoder[dict[str, Any]](dict[str, Any])
_decode_state = Decoder[JobState](JobState)
_decode_batch = Decoder[JobsLine](JobsLine)


class Unreadable(Exception):
    """Says what is wrong with a stored value."""

    def __str__(self) -> str:
        return str(self.args[0])[:_LONGEST_PROBLEM]


class Damage(NamedTuple):
    """A row of the table `damaged`. `proc` is -1 for a part of the cluster itself."""

    cluster: int
    proc: int
    part: str
    problem: str
    data: bytes


def as_bytes(value: object) -> bytes:
    """A record that was mended by hand is usually text."""
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < LARGEST


def decoded(decode: Decoder[T], value: object) -> T:
    try:
        return decode(as_bytes(value))
    except MalformedMessage as error:
        raise Unreadable(error) from None


def read_ad(value: object, base: ClassAd | None = None) -> ClassAd:
    try:
        return ClassAd.from_wire(decoded(_decode_ad, value), base=base)
    except ParseError as error:
        raise Unreadable(f"{error.where or 'an attribute'}: {error.cause}") from None


def read_cluster_ad(cluster: int, value: object) -> ClassAd:
    ad = read_ad(value)
    if ad.get("ClusterId") != cluster:
        raise Unreadable("it lacks its ClusterId")
    for name, kind in (("Owner", str), ("User", str), ("QDate", int), ("TotalSubmitProcs", int)):
        if type(ad.get(name)) is not kind:
            raise Unreadable(f"it lacks its {name}")
    return ad


def read_job_ad(proc: int, value: object, base: ClassAd) -> ClassAd:
    ad = read_ad(value, base)
    if ad.get("ProcId") != proc:
        raise Unreadable("it lacks its ProcId")
    return ad


def read_state(value: object, worker: object = None) -> JobState:
    """`worker` is where the job's row says that it has an attempt."""
    state = decoded(_decode_state, value)
    attempt = state.attempt
    if not (is_count(state.attempts) and is_count(state.setbacks)):
        raise Unreadable("a count is out of range")
    if attempt is None:
        if worker is not None or state.status in (Status.RUNNING, Status.SUSPENDED):
            raise Unreadable("it lacks its attempt")
        return state
    if (
        attempt.number != state.attempts
        or state.status is Status.COMPLETED
        or worker not in (None, attempt.worker)
        or not attempt.is_sound()
    ):
        raise Unreadable("its attempt makes no sense")
    return state


def essentials(ad: ClassAd) -> bytes:
    return encode(ClassAd({name: ad[name] for name in _ESSENTIAL if name in ad}).to_wire())


def cluster_stand_in(cluster: int, value: object, kept: object, problem: str) -> ClassAd:
    ad = readable_attributes(value)
    ad.update(readable_attributes(kept))
    for name, default in (("Owner", ""), ("User", ""), ("QDate", 0), ("JobStatus", 1)):
        if type(ad.get(name)) is not type(default):
            ad[name] = default
    ad.update({"ClusterId": cluster, UNREADABLE: problem})
    return ad


def job_stand_in(proc: int, value: object, base: ClassAd, problem: str) -> ClassAd:
    ad = ClassAd(base=base)
    owned = {name.lower() for name in OWNED_ATTRIBUTES}
    ad.update(item for item in readable_attributes(value).items() if item[0].lower() not in owned)
    ad.update({"ProcId": proc, UNREADABLE: problem})
    return ad


def held_on_admission(problem: str) -> dict[str, int | str]:
    cause = set_aside(problem)
    return {
        "JobStatus": Status.HELD.value,
        "HoldReason": cause.reason,
        "HoldReasonCode": int(cause.hold_code),
        "HoldReasonSubCode": cause.hold_subcode,
    }


def checksum(data: bytes, jobs: int) -> int:
    """Of a batch, which spares a server that starts from decoding millions of jobs to check it."""
    return zlib.crc32(data, jobs & 0xFFFFFFFF)


def mend_batch(value: object, jobs: int) -> tuple[bytes, str | None]:
    """A batch of that many jobs, and what was wrong with this one."""
    problem = None
    try:
        ads = decoded(_decode_batch, value).ads
        if len(ads) != jobs:
            raise Unreadable(f"it has {len(ads)} jobs where {jobs} were submitted")
    except Unreadable as error:
        problem = f"its description as submitted cannot be read ({error})"
        return encode(JobsLine([_unknown_job(problem)] * jobs)), problem
    for index, ad in enumerate(ads):
        try:
            ClassAd.from_wire(ad)
        except ParseError as error:
            problem = f"its description as submitted cannot be read ({Unreadable(error.cause)})"
            ads[index] = _unknown_job(problem)
    return encode(JobsLine(ads)), problem


def _unknown_job(problem: str) -> WireAd:
    return {**held_on_admission(problem), UNREADABLE: problem}


def readable_attributes(value: object) -> ClassAd:
    ad = ClassAd()
    try:
        attributes = decoded(_decode_object, value)
    except Unreadable:
        return ad
    for name, each in attributes.items():
        try:
            ad.update(ClassAd.from_wire({name: each}))
        except ParseError:
            continue
    return ad
