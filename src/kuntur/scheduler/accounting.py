"""HTCondor's bookkeeping attributes, and the figures that go into an attempt's events."""

import signal
from collections.abc import Container
from functools import lru_cache

from kuntur.classad import UNDEFINED, ClassAd, Expr, Value, parse
from kuntur.classad.shortcuts import add, has_any, keys, put
from kuntur.model import events
from kuntur.model.jobs import HoldCode, VacateCode
from kuntur.model.slots import Resources, amounts, devices
from kuntur.model.tickets import Cause, Exit, Ticket, Usage, Who
from kuntur.scheduler.jobs import Attempt

_MEMORY_USAGE = ClassAd({"MemoryUsage": parse("((ResidentSetSize + 1023) / 1024)")})
_WHILE_CLAIMED = ("RemoteHost", "RemoteSlotID", "ShadowBday", "StartdIpAddr")
_WHILE_TRANSFERRING = ("TransferringInput", "TransferringOutput", "TransferQueued")
_MACHINE_WISHES = keys("JobMachineAttrs", "JobMachineAttrsHistoryLength")
_HOLD_NAMES = {code.value: code.name for code in HoldCode}
_VACATE_NAMES = _HOLD_NAMES | {code.value: code.name for code in VacateCode}


def unset(ad: ClassAd, name: str) -> None:
    ad.pop(name, None)
    if name in ad:
        ad[name] = UNDEFINED  # the cluster's ad has it


def move(ad: ClassAd, name: str, new_name: str) -> None:
    if (value := ad.get(name, UNDEFINED)) is not UNDEFINED:
        ad[new_name] = value
        unset(ad, name)


def increase(ad: ClassAd, name: str, amount: float = 1) -> None:
    ad[name] = _number(ad.get(name)) + amount


def _number(stored: Value | Expr | None) -> float:
    """Users can set any attribute to anything."""
    if type(stored) is int or type(stored) is float:
        return stored if abs(stored) < 2**62 else 0  # which also catches NaN
    return 0


def note_hold(ad: ClassAd, reason: str, code: int, subcode: int) -> None:
    ad.update({"HoldReason": reason, "HoldReasonCode": code, "HoldReasonSubCode": subcode})
    move(ad, "ReleaseReason", "LastReleaseReason")
    count_hold(ad, code)


def count_hold(ad: ClassAd, code: int) -> None:
    _count_by_reason(ad, "NumHolds", _HOLD_NAMES.get(code))


def _count_by_reason(ad: ClassAd, name: str, reason: str | None) -> None:
    increase(ad, name)
    before = ad.get(f"{name}ByReason")
    counts = before.copy() if isinstance(before, ClassAd) else ClassAd()
    increase(counts, reason or HoldCode.Unspecified.name)
    ad[f"{name}ByReason"] = counts


def note_end_of_hold(ad: ClassAd) -> None:
    for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
        move(ad, name, f"Last{name}")


def note_claim(ad: ClassAd, slot: str, address: str, granted: Resources, now: float) -> None:
    """The worker accepted the job. It notes the same in the job's `.job.ad`."""
    second = int(now)
    move(ad, "JobCurrentStartDate", "JobLastStartDate")
    if "JobStartDate" not in ad:
        wait = max(second - int(_number(ad.get("QDate"))), 0)
        put(ad, JobStartDate=second, FirstJobMatchDate=second, InitialWaitDuration=wait)
        put(ad, BytesSent=0.0, BytesRecvd=0.0)
    put(ad, JobCurrentStartDate=second, ShadowBday=second, CurrentHosts=1)
    add(ad, NumShadowStarts=1, JobRunCount=1)
    if "Cpus" in granted:
        put(ad, RemoteSlotID=1, StartdIpAddr=address)
        put(ad, LastMatchTime=second, LastJobLeaseRenewal=second)
        add(ad, NumJobMatches=1)
    note_slot(ad, slot, granted)


def note_slot(ad: ClassAd, slot: str, granted: Resources) -> None:
    if "Cpus" in granted:
        ad["RemoteHost"] = slot
        ad.update(_provisions(tuple(granted.items())))


@lru_cache(maxsize=256)
def _provisions(grant: tuple[tuple[str, int], ...]) -> ClassAd:
    granted, ad = dict(grant), ClassAd({"GPUsProvisioned": 0})
    ad.update({f"{name}Provisioned": amount for name, amount in amounts(granted).items()})
    ad.update({f"Assigned{name}": ",".join(ids) for name, ids in devices(granted).items()})
    return ad


def note_machine(ad: ClassAd, slot: ClassAd, now: float) -> None:
    """Keep the last few values of the machine attributes that `job_machine_attrs` names."""
    names, kept = ["Cpus", "SlotWeight"], 1
    if has_any(ad, _MACHINE_WISHES):
        wanted = str(ad.get("JobMachineAttrs") or "").replace(",", " ").split()[:100]
        names += filter(str.isidentifier, wanted)
        kept = int(min(_number(ad.get("JobMachineAttrsHistoryLength", 1)), 100))
    for name in names:
        if kept > 0 and name in slot:
            for age in range(kept - 1, 0, -1):
                move(ad, f"MachineAttr{name}{age - 1}", f"MachineAttr{name}{age}")
            ad[f"MachineAttr{name}0"] = slot.evaluate(name, now=now)


def note_start(ad: ClassAd, when: float) -> None:
    ad["JobCurrentStartExecutingDate"] = int(when)
    add(ad, NumJobStarts=1)


def note_transfer(ad: ClassAd, stage: events.TransferStage, now: float) -> None:
    way, _, step = stage.name.title().partition("_")
    if step == "Finished":
        ad.pop(f"Transferring{way}", None)
        ad.pop("TransferQueued", None)
        if began := _number(ad.get(f"JobCurrentStartTransfer{way}Date")):
            increase(ad, "CumulativeTransferTime", max(int(now) - began, 0))
        return
    ad[f"Transferring{way}"], ad["TransferQueued"] = True, step == "Queued"
    if step == "Started":
        increase(ad, f"Num{way}TransferStarts")


def note_usage(ad: ClassAd, usage: Usage) -> None:
    user, system = round(usage.user_seconds, 3), round(usage.system_seconds, 3)
    peak, disk = usage.peak_memory_kib, usage.disk_kib
    put(ad, RemoteUserCpu=user, RemoteSysCpu=system, ResidentSetSize=peak, ResidentSetSize_RAW=peak)
    ad.update(_MEMORY_USAGE)
    if peak:
        put(ad, ImageSize=peak, ImageSize_RAW=peak)
    if disk:
        put(ad, DiskUsage=disk, DiskUsage_RAW=disk)


def note_requests(ad: ClassAd, changed: Container[str]) -> None:
    """A request that was left to the default is not enforced; one that is set later is."""
    defaults = ad.get("DefaultRequests")
    if isinstance(defaults, str):
        left = ",".join(name for name in defaults.split(",") if f"Request{name}" not in changed)
        if left != defaults:
            ad["DefaultRequests"] = left


def note_suspension(ad: ClassAd, when: float) -> None:
    increase(ad, "TotalSuspensions")
    ad["LastSuspensionTime"] = int(when)


def note_end_of_suspension(ad: ClassAd, when: float) -> None:
    if since := _number(ad.get("LastSuspensionTime")):
        increase(ad, "CumulativeSuspensionTime", max(int(when) - int(since), 0))
        ad["LastSuspensionTime"] = 0


def note_eviction(ad: ClassAd, cause: Cause, when: float) -> None:
    ad["LastVacateTime"] = int(when)
    ad["VacateReason"] = cause.reason
    ad["VacateReasonCode"] = cause.hold_code
    ad["VacateReasonSubCode"] = cause.hold_subcode
    _count_by_reason(ad, "NumVacates", _VACATE_NAMES.get(cause.hold_code))


def execution_tag(ticket: Ticket) -> events.ExecutionTag:
    """The ticket in HTCondor's terms, which know three ways for a program to end."""
    who, when = ticket.cause.who, ticket.when
    if ticket.started_at is None:
        return events.ExecutionTag(who.value, "NEVER_STARTED", 100, when)
    if ticket.exit is not None and who in (Who.JOB, Who.TRANSFER):
        return events.ExecutionTag("itself", "OF_ITS_OWN_ACCORD", 0, when)
    if ticket.exit is None or ticket.exit.signal == signal.SIGKILL or who is Who.KERNEL:
        return events.ExecutionTag(who.value, "DEACTIVATE_CLAIM_FORCIBLY", 2, when)
    return events.ExecutionTag(who.value, "DEACTIVATE_CLAIM", 1, when)


def note_ticket(ad: ClassAd, ticket: Ticket) -> None:
    tag = execution_tag(ticket)
    reason = None if ticket.cause.who is Who.JOB else ticket.cause.reason
    ad.update(_with_toe(tag.who, tag.how, tag.how_code, int(tag.when), ticket.exit, reason))


@lru_cache(maxsize=16)
def _with_toe(
    who: str, how: str, how_code: int, when: int, ending: Exit | None, reason: str | None
) -> ClassAd:
    """The jobs that end alike in one second share it."""
    toe = ClassAd({"Who": who, "How": how, "HowCode": how_code, "When": when})
    if ending is not None:
        toe["ExitBySignal"] = ending.signal is not None
        if ending.signal is None:
            toe["ExitCode"] = ending.code or 0
        else:
            toe["ExitSignal"] = ending.signal
    if reason is not None:
        toe["Reason"] = reason
    return ClassAd({"ToE": toe})


def note_end(ad: ClassAd, attempt: Attempt, ticket: Ticket) -> None:
    if attempt.dynamic_slot is not None:
        move(ad, "RemoteHost", "LastRemoteHost")
        wall = _claimed_seconds(attempt, ticket)
        put(ad, CurrentHosts=0, LastRemoteWallClockTime=wall)
        add(
            ad,
            RemoteWallClockTime=wall,
            CumulativeSlotTime=wall * attempt.granted.get("Cpus", 1),
            BytesRecvd=float(attempt.bytes_in),
            BytesSent=float(attempt.bytes_out),
        )
    for name in (*_WHILE_CLAIMED, *_WHILE_TRANSFERRING):
        ad.pop(name, None)
    if ticket.cause.who is not Who.REFUSAL:
        note_ticket(ad, ticket)
    if attempt.started_at is not None:
        note_end_of_suspension(ad, ticket.when)
        note_usage(ad, ticket.usage)
        user, system = round(ticket.usage.user_seconds, 3), round(ticket.usage.system_seconds, 3)
        add(ad, CumulativeRemoteUserCpu=user, CumulativeRemoteSysCpu=system)
        put(
            ad,
            CpusUsage=_cpus_used(attempt, ticket),
            ActivationDuration=int(ticket.when - attempt.offered_at),
            ActivationSetupDuration=int(attempt.started_at - attempt.offered_at),
            ActivationExecutionDuration=int(ticket.when - attempt.started_at),
        )


def note_exit(ad: ClassAd, ending: Exit) -> None:
    ad["ExitBySignal"] = ending.signal is not None
    if ending.signal is None:
        ad["ExitCode"] = ending.code or 0
        ad.pop("ExitSignal", None)
        ad.pop("ExitReason", None)
    else:
        known = 0 < ending.signal < signal.NSIG and signal.strsignal(ending.signal)
        ad["ExitSignal"] = ending.signal
        ad["ExitReason"] = f"died on signal {ending.signal} ({known or 'Unknown signal'})"
        ad["JobCoreDumped"] = ending.core_dumped
        ad.pop("ExitCode", None)


def note_committed_time(ad: ClassAd, attempt: Attempt, ticket: Ticket) -> None:
    wall = _claimed_seconds(attempt, ticket)
    add(ad, CommittedTime=int(wall), CommittedSlotTime=wall * attempt.granted.get("Cpus", 1))


def run_usage(attempt: Attempt, ticket: Ticket) -> events.Usage:
    used = ticket.usage
    return events.Usage(used.user_seconds, used.system_seconds, attempt.bytes_out, attempt.bytes_in)


def total_usage(ad: ClassAd) -> events.Usage:
    names = ("CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu", "BytesSent", "BytesRecvd")
    user, system, sent, received = [max(0, _number(ad.get(name))) for name in names]
    return events.Usage(user, system, int(sent), int(received))


def resource_table(ad: ClassAd, attempt: Attempt, ticket: Ticket) -> tuple[events.Resource, ...]:
    if "Cpus" not in attempt.granted or attempt.started_at is None:
        return ()
    assigned = devices(attempt.granted)
    used = {
        "Cpus": _cpus_used(attempt, ticket),
        "Disk": ticket.usage.disk_kib or _number(ad.get("DiskUsage")),
        "Memory": mebibytes(ticket.usage.peak_memory_kib),
    }
    rows = [
        events.Resource(
            name,
            used.get(name),
            attempt.requested.get(name),
            amount,
            ",".join(assigned[name]) if name in assigned else "",
        )
        for name, amount in sorted(amounts(attempt.granted).items())
    ]
    return (
        *rows,
        events.Resource("TimeExecute", int(ticket.when - attempt.started_at)),
        events.Resource("TimeSlotBusy", int(ticket.when - attempt.offered_at)),
    )


def mebibytes(kib: int) -> int:
    return (kib + 1023) // 1024


def _claimed_seconds(attempt: Attempt, ticket: Ticket) -> float:
    """Whole seconds, as in HTCondor, so that it agrees with the dates in the ad."""
    return float(int(ticket.when) - int(attempt.offered_at))


def _cpus_used(attempt: Attempt, ticket: Ticket) -> float:
    seconds = ticket.when - (attempt.started_at or attempt.offered_at)
    return round(ticket.usage.cpu_seconds / max(seconds, 1), 2)
