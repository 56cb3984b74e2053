"""What a job's own policy and the site's ask for, periodically and when its program exits.

The checks come in HTCondor's order, each of the job's before the site's of the same kind. The first
that fires wins, and the reasons are in HTCondor's words. An undefined expression does not fire.
"""

from kuntur.classad import ClassAd, EvaluationLimit, Expr, is_true, unparse
from kuntur.classad.shortcuts import has_any, keys
from kuntur.formats.words import clock_parts
from kuntur.model.jobs import HoldCode, Status, VacateCode
from kuntur.model.tickets import Cause, Evidence, Who
from kuntur.scheduler.damage import UNREADABLE
from kuntur.scheduler.fit import values_read
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.policies.rulings import Ruling, Step
from kuntur.scheduler.policies.site_policy import SitePolicy
from kuntur.scheduler.references import reads

_ACTIVE = (Status.IDLE, Status.RUNNING, Status.SUSPENDED)
_TIMERS = ("AllowedJobDuration", "AllowedExecuteDuration", "TimerRemove", "DeferralTime")
_EXPRESSIONS = ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate")
ATTRIBUTES = (*_EXPRESSIONS, *_TIMERS)
_PERIODIC = keys(*ATTRIBUTES)
_AT_EXIT = keys(*ATTRIBUTES, "OnExitHold", "OnExitRemove")
_ENDED = (Status.COMPLETED, Status.REMOVED)
_RUN_TIME = "RemoteWallClockTime"
_CODES = {Step.HOLD: HoldCode.JobPolicy, Step.VACATE: VacateCode.JobPolicyVacate}

_TIMER, _REMOVE = ("TimerRemove", Step.REMOVE), ("PeriodicRemove", Step.REMOVE)
_OF_ACTIVE = (_TIMER, ("PeriodicHold", Step.HOLD), _REMOVE)
_OF_RUNNING = (("PeriodicVacate", Step.VACATE), *_OF_ACTIVE)
_OF_RELEASABLE = (_TIMER, ("PeriodicRelease", Step.RELEASE), _REMOVE)
_OF_OTHERS = (_TIMER, _REMOVE)


def is_set(job: Job) -> bool:
    """Is there anything to evaluate periodically?"""
    if has_any(job.ad, _PERIODIC) and any(job.ad.get(n, False) is not False for n in ATTRIBUTES):
        return True
    return job.status in _ENDED  # kept by LeaveJobInQueue


def reads_clock(job: Job) -> bool:
    """Can the ruling change while the job does not?"""
    found = reads(job.ad, names=(*_EXPRESSIONS, "LeaveJobInQueue"))
    return found.volatile or found.dynamic or any(name in job.ad for name in _TIMERS)


def reads_run_time(job: Job, site: SitePolicy) -> bool:
    """It grows with the clock while the job is on a machine."""
    if job.attempt is None:
        return False
    found = reads(job.ad, names=_EXPRESSIONS, exprs=[rule.condition for rule in site.rules])
    return found.dynamic or _RUN_TIME.lower() in found.my


def periodic(job: Job, site: SitePolicy, now: float) -> Ruling | None:
    if site.is_set:
        site.begin(now)
    if job.status is Status.REMOVED:
        return None
    is_running = job.status in (Status.RUNNING, Status.SUSPENDED)
    may_vacate = is_running and job.attempt is not None and job.attempt.stop is None
    stored = job.ad
    if job.attempt is not None and job.attempt.dynamic_slot is not None:
        # As in HTCondor, the ad counts only attempts that have ended, and policy this one too.
        seconds = job.integer(_RUN_TIME, 0, now) + int(now) - int(job.attempt.offered_at)
        job.ad = ClassAd({_RUN_TIME: float(seconds)}, base=stored)
    try:
        return _first(job, site, now, is_periodic=True, may_vacate=may_vacate)
    finally:
        job.ad = stored


def before_start(job: Job, site: SitePolicy, now: float) -> Ruling | None:
    """What periodic policy asks for, if the site's has anything against this idle job."""
    site.begin(now)
    objection = site.ruling(job, Step.HOLD) or site.ruling(job, Step.REMOVE)
    return objection and (periodic(job, site, now) or objection)


def at_exit(job: Job, site: SitePolicy, now: float) -> Ruling | None:
    """None means that the job is complete. Its ad must already say how it exited."""
    if site.is_set:
        site.begin(now)
    elif not has_any(job.ad, _AT_EXIT):
        return None
    if ruling := _first(job, site, now, is_periodic=False, may_vacate=False):
        return ruling
    try:
        if ruling := _if_true(job, "OnExitHold", Step.HOLD, now):
            return ruling
        leave = job.evaluate("OnExitRemove", now)
        if isinstance(leave, int | float) and not leave:
            return _ruling(job, "OnExitRemove", "FALSE", Step.REQUEUE, now)
    except EvaluationLimit as limit:
        return _unusable(limit)
    return None


def _first(
    job: Job, site: SitePolicy, now: float, *, is_periodic: bool, may_vacate: bool
) -> Ruling | None:
    is_active = job.status in _ACTIVE
    if is_periodic and is_active and (ruling := _overdue(job, now)):
        return _unless_overruled(job, site, ruling)
    steps = (_OF_RUNNING if may_vacate else _OF_ACTIVE) if is_active else _steps_at_rest(job)
    for name, step in steps:
        if ruling := _own(job, name, step, now):
            return _unless_overruled(job, site, ruling)
        # A rule that cannot be evaluated asks for a hold, which is only for an active job.
        is_asked = site.is_set and name != "TimerRemove"
        if is_asked and (ruling := site.ruling(job, step)) and (is_active or ruling.step is step):
            return ruling
    return None


def _steps_at_rest(job: Job) -> tuple[tuple[str, Step], ...]:
    if job.status is not Status.HELD or job.ad.get("HoldReasonCode") == HoldCode.UserRequest:
        return _OF_OTHERS
    return _OF_OTHERS if UNREADABLE in job.ad else _OF_RELEASABLE


def _own(job: Job, name: str, step: Step, now: float) -> Ruling | None:
    if name not in job.ad:
        return None
    try:
        if name != "TimerRemove":
            return _if_true(job, name, step, now)
        is_late = 0 <= job.integer(name, -1, now) < now
        return _ruling(job, name, "TRUE", step, now) if is_late else None
    except EvaluationLimit as limit:
        return _unusable(limit) if job.status in _ACTIVE else None


def _unless_overruled(job: Job, site: SitePolicy, own: Ruling) -> Ruling:
    """A job whose own policy always had something to say would never meet the site's."""
    if site.is_set and own.step is not Step.REMOVE:
        for step in (Step.HOLD, Step.REMOVE) if own.step is Step.VACATE else (Step.REMOVE,):
            if (ruling := site.ruling(job, step)) and ruling.step is step:
                return ruling
    return own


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
    days, hours, minutes, seconds = clock_parts(seconds)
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
