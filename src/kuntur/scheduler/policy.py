"""What a job's own policy asks for, periodically and when its program exits.

The checks come in HTCondor's order, the first that fires wins, and the reasons are in its words.
An expression that is undefined or an error does not fire.
"""

from enum import Enum, auto
from typing import NamedTuple

from kuntur.classad import EvaluationLimit, Expr, is_true, unparse
from kuntur.model.jobs import HoldCode, Status, VacateCode
from kuntur.model.tickets import Cause, Evidence, Who
from kuntur.scheduler.fit import values_read
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.references import reads

_ACTIVE = (Status.IDLE, Status.RUNNING, Status.SUSPENDED)
_TIMERS = ("AllowedJobDuration", "AllowedExecuteDuration", "TimerRemove", "DeferralTime")
_EXPRESSIONS = ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate")


class Step(Enum):
    HOLD = auto()
    RELEASE = auto()
    REMOVE = auto()
    REQUEUE = auto()
    VACATE = auto()


_CODES = {Step.HOLD: HoldCode.JobPolicy, Step.VACATE: VacateCode.JobPolicyVacate}


class Ruling(NamedTuple):
    step: Step
    cause: Cause


def is_set(job: Job) -> bool:
    """Is there anything to evaluate periodically?"""
    get = job.ad.get
    for name in (*_EXPRESSIONS, *_TIMERS):
        if get(name, False) is not False:
            return True
    return job.status in (Status.COMPLETED, Status.REMOVED)  # kept by LeaveJobInQueue


def reads_clock(job: Job) -> bool:
    """Can the ruling change while the job does not?"""
    found = reads(job.ad, names=(*_EXPRESSIONS, "LeaveJobInQueue"))
    return found.volatile or found.dynamic or any(name in job.ad for name in _TIMERS)


def periodic(job: Job, now: float) -> Ruling | None:
    try:
        return _periodic(job, now)
    except EvaluationLimit as limit:
        return _unusable(limit) if job.status in _ACTIVE else None


def at_exit(job: Job, now: float) -> Ruling | None:
    """None means that the job is complete. Its ad must already say how it exited."""
    try:
        if ruling := _by_expression(job, now) or _if_true(job, "OnExitHold", Step.HOLD, now):
            return ruling
        leave = job.evaluate("OnExitRemove", now)
        if isinstance(leave, int | float) and not leave:
            return _ruling(job, "OnExitRemove", "FALSE", Step.REQUEUE, now)
    except EvaluationLimit as limit:
        return _unusable(limit)
    return None


def _periodic(job: Job, now: float) -> Ruling | None:
    if job.status is Status.REMOVED:
        return None
    if job.status in _ACTIVE and (ruling := _overdue(job, now)):
        return ruling
    ruling = _by_expression(job, now)
    if ruling is None and job.status is Status.RUNNING and job.attempt and not job.attempt.stop:
        return _if_true(job, "PeriodicVacate", Step.VACATE, now)
    return ruling


def _by_expression(job: Job, now: float) -> Ruling | None:
    if 0 <= job.integer("TimerRemove", -1, now) < now:
        return _ruling(job, "TimerRemove", "TRUE", Step.REMOVE, now)
    ruling = None
    if job.status in _ACTIVE:
        ruling = _if_true(job, "PeriodicHold", Step.HOLD, now)
    elif job.status is Status.HELD and job.ad.get("HoldReasonCode") != HoldCode.UserRequest:
        ruling = _if_true(job, "PeriodicRelease", Step.RELEASE, now)
    return ruling or _if_true(job, "PeriodicRemove", Step.REMOVE, now)


def _overdue(job: Job, now: float) -> Ruling | None:
    attempt = job.attempt
    if attempt is None:
        start = job.integer("DeferralTime", -1, now)
        if start >= 0 and now >= start + job.integer("DeferralWindow", 0, now):
            return _hold("Job missed deferred execution time", HoldCode.MissedDeferredExecutionTime)
        return None
    allowed = job.integer("AllowedJobDuration", -1, now)
    if allowed >= 0 and now - attempt.offered_at >= allowed:
        reason = f"The job exceeded allowed job duration of {_clock_time(allowed)}"
        return _hold(reason, HoldCode.JobDurationExceeded)
    allowed = job.integer("AllowedExecuteDuration", -1, now)
    if allowed >= 0 and attempt.started_at is not None:
        since = max(attempt.started_at, job.integer("JobLastCheckpointTime", 0, now))
        if now - since > allowed:
            reason = f"The job exceeded allowed execute duration of {_clock_time(allowed)}"
            return _hold(reason, HoldCode.JobExecuteExceeded)
    return None


def _clock_time(seconds: int) -> str:
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    longer = f"{days}+{hours:02}:" if days else f"{hours}:" if hours else ""
    return f"{longer}{minutes:02}:{seconds:02}"


def _if_true(job: Job, name: str, step: Step, now: float) -> Ruling | None:
    return _ruling(job, name, "TRUE", step, now) if is_true(job.evaluate(name, now)) else None


def _ruling(job: Job, name: str, result: str, step: Step, now: float) -> Ruling:
    stored = job.ad[name]
    text = unparse(stored, old=True)
    reason = job.text(f"{name}Reason", now) if step is Step.HOLD else ""
    values = values_read(stored, job.ad, None, now) if isinstance(stored, Expr) else {}
    cause = Cause(
        Who.POLICY,
        reason or f"The job attribute {name} expression '{text}' evaluated to {result}",
        hold_code=_CODES.get(step, 0),
        hold_subcode=job.integer(f"{name}SubCode", 0, now),
        evidence=Evidence(expression=text, values=values),
    )
    return Ruling(step, cause)


def _hold(reason: str, code: HoldCode) -> Ruling:
    return Ruling(Step.HOLD, Cause(Who.POLICY, reason, hold_code=code))


def _unusable(limit: EvaluationLimit) -> Ruling:
    return _hold(
        f"The job's policy cannot be evaluated: {limit.cause}", HoldCode.JobPolicyUndefined
    )
