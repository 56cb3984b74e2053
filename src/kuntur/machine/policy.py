"""The machine's policy for the jobs that it runs: HTCondor's Claimed and Preempting states.

    Busy <-> Suspended                  WANT_SUSPEND and SUSPEND; CONTINUE
    Busy, Suspended -> Retiring         PREEMPT, a job of higher RANK, a drain or a shutdown
    Retiring -> Vacating or Killing     MaxJobRetirementTime has passed; WANT_VACATE chooses
    Vacating -> Killing                 KILL, or MachineMaxVacateTime has passed

As in HTCondor, PREEMPT waits until a job that WANT_SUSPEND covers is suspended, time spent
suspended does not count towards retirement, and vacating begins early enough to end with it.

A node that is held for its gang stays in its own activity, so that its machine can still suspend,
continue and preempt it. Only its clocks treat it as suspended.
"""

import contextlib
import math
from signal import SIGKILL

from msgspec.structs import replace

from kuntur.classad import ClassAd, EvaluationLimit
from kuntur.machine.claims import Claim, Stage
from kuntur.machine.custody import Custody
from kuntur.machine.expressions import Expressions
from kuntur.model.jobs import HoldCode, VacateCode
from kuntur.model.slots import Activity, SlotKind, State
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol import link
from kuntur.scheduler import accounting
from kuntur.scheduler.slot_ads import claimed_slot_ad

_PREEMPTED = VacateCode.StartdPreemptExpression


class Policy:
    def __init__(self, custody: Custody) -> None:
        self._custody = custody

    def review(self, claim: Claim) -> None:
        """To be called each POLLING_INTERVAL."""
        slot = claim.peer.slots.get(claim.terms.slot)
        if claim.stage is not Stage.LAUNCHED or claim.started_at is None or claim.job is None:
            return
        if not (claim.retiring or claim.activity is Activity.SUSPENDED or (slot and slot.policy)):
            return
        policy = self._expressions(claim)
        if claim.state is State.CLAIMED:
            self._review_claimed(claim, policy)
        elif claim.activity is Activity.VACATING and claim.stop and policy.holds("KILL"):
            self._kill(claim, policy.cause("KILL"))

    def tick(self, claim: Claim) -> None:
        """The starter kills on time by itself. This keeps the record in step with it."""
        if claim.finish and claim.stage is Stage.LAUNCHED:
            self._end_lingering_if_due(claim, claim.finish)
        is_vacating = claim.activity is Activity.VACATING and claim.stage is Stage.LAUNCHED
        if is_vacating and claim.stop and self._custody.boot >= claim.kill_at:
            seconds = f"{claim.kill_at - claim.entered_activity:.0f}"
            reason = f"The job did not exit within the {seconds} s that it had to vacate"
            evidence = Evidence("MachineMaxVacateTime", {"the time to vacate": seconds})
            self._kill(claim, Cause(Who.MACHINE, reason, evidence=evidence))

    def take_over(self, claim: Claim, known: Activity) -> None:
        """Square a claim of an earlier worker's with what the server last heard of it.

        The starter finishes an eviction by itself. The reasons for a retirement are forgotten.
        """
        if claim.changes or claim.stage is not Stage.LAUNCHED or known is Activity.IDLE:
            return
        if known in (Activity.VACATING, Activity.KILLING):
            claim.state, claim.activity, claim.kill_at = State.PREEMPTING, known, math.inf
        elif known is not claim.activity:
            cause = claim.suspension or Cause(Who.MACHINE, "The worker restarted")
            self._custody.enter(claim, State.CLAIMED, claim.activity, cause)

    def pause(self, claim: Claim, cause: Cause, *, paused: bool) -> None:
        """A user's order."""
        if claim.state is State.CLAIMED and claim.started_at is not None and claim.is_active():
            claim.paused_by_user = paused
            if paused and claim.activity is not Activity.SUSPENDED:
                self._suspend(claim, cause)
            elif not paused and claim.activity is Activity.SUSPENDED:
                self._resume(claim, cause)
            elif paused:
                self._custody.tell_stillness(claim)

    def retire(self, claim: Claim, cause: Cause) -> None:
        """Evict the job once it has had its retirement time."""
        if claim.state is not State.CLAIMED or not claim.is_active():
            return
        claim.retiring[cause.hold_code] = cause
        evicted = self._end_retirement_if_due(claim)
        if not evicted and claim.activity is Activity.BUSY and claim.started_at is not None:
            self._custody.enter(claim, State.CLAIMED, Activity.RETIRING, cause)

    def reprieve(self, claim: Claim, code: VacateCode, reason: str) -> None:
        was_retiring = claim.retiring.pop(code, None) is not None
        if was_retiring and not claim.retiring and claim.activity is Activity.RETIRING:
            self._custody.enter(claim, State.CLAIMED, Activity.BUSY, Cause(Who.MACHINE, reason))

    def evict(self, claim: Claim, cause: Cause, *, fast: bool = False) -> None:
        """Vacate now, or kill if that is the policy."""
        if not claim.is_active():
            return
        policy = self._expressions(claim)
        if cause.hold_code == _PREEMPTED and policy.holds("WANT_HOLD"):
            cause = _hold_cause(policy)
        grace = 0 if fast else self._time_to_vacate(claim, policy)
        self._custody.stop(claim, cause, claim.terms.kill_signal if grace else SIGKILL, grace)
        self._note_stop(claim, cause, grace)

    def obey(self, claim: Claim, order: link.Stop) -> None:
        if order.linger is None or claim.stage is not Stage.LAUNCHED:
            self._stop(claim, order)
        elif claim.finish is None and claim.stop is None:
            claim.finish, claim.linger_until = order, self._custody.boot + order.linger
            self._custody.hold(claim, held=False)
            self._end_lingering_if_due(claim, order)

    def _end_lingering_if_due(self, claim: Claim, order: link.Stop) -> None:
        if self._custody.boot >= claim.linger_until or (claim.is_still() and claim.stop is None):
            self._stop(claim, order)

    def _stop(self, claim: Claim, order: link.Stop) -> None:
        limit, cause = self._vacate_limit(self._expressions(claim)), order.cause
        grace = limit if order.grace is None else min(order.grace, limit)
        slot = claim.peer.slots.get(claim.terms.slot)
        if order.grace is not None and slot is not None and slot.kind is SlotKind.SCHEDULER:
            grace = order.grace  # it takes none of the machine's resources
        # A node that has ended by itself may be why its gang is ending, so it keeps its result.
        keeps_result = cause.is_eviction or cause.who is Who.GANG or order.linger is not None
        stop = self._custody.stop if keeps_result else self._custody.abort
        stop(claim, cause, order.signal, grace)
        self._note_stop(claim, cause, grace)

    def _review_claimed(self, claim: Claim, policy: Expressions) -> None:
        wants_suspend = policy.holds("WANT_SUSPEND")
        may_preempt = not wants_suspend or claim.activity is Activity.SUSPENDED
        if _PREEMPTED not in claim.retiring and may_preempt and policy.holds("PREEMPT"):
            self.retire(claim, replace(policy.cause("PREEMPT"), hold_code=_PREEMPTED))
        elif self._end_retirement_if_due(claim):
            pass
        elif claim.activity is Activity.SUSPENDED:
            if not claim.paused_by_user and policy.holds("CONTINUE"):
                self._resume(claim, policy.cause("CONTINUE"))
        elif wants_suspend and policy.holds("SUSPEND"):
            self._suspend(claim, policy.cause("SUSPEND"))

    def _note_stop(self, claim: Claim, cause: Cause, grace: float) -> None:
        if claim.stage is not Stage.LAUNCHED or claim.activity is Activity.KILLING:
            return
        if grace == 0:
            self._custody.enter(claim, State.PREEMPTING, Activity.KILLING, cause)
        elif claim.state is State.CLAIMED:
            claim.kill_at = self._custody.boot + grace
            self._custody.enter(claim, State.PREEMPTING, Activity.VACATING, cause)

    def _kill(self, claim: Claim, cause: Cause) -> None:
        assert claim.stop is not None
        # Not `Custody.stop`: the job did have time to save its files, and they are still wanted.
        self._custody.outbox.to_starter.append(replace(claim.stop, signal=SIGKILL, grace=0))
        self._custody.enter(claim, State.PREEMPTING, Activity.KILLING, cause)

    def _suspend(self, claim: Claim, cause: Cause) -> None:
        claim.suspension = cause
        self._custody.enter(claim, State.CLAIMED, Activity.SUSPENDED, cause)
        self._custody.tell_stillness(claim)

    def _resume(self, claim: Claim, cause: Cause) -> None:
        activity = Activity.RETIRING if claim.retiring else Activity.BUSY
        self._custody.enter(claim, State.CLAIMED, activity, cause)
        self._custody.tell_stillness(claim)

    def _end_retirement_if_due(self, claim: Claim) -> bool:
        is_peaceful = claim.peer.drain and claim.peer.drain.pace is link.DrainPace.PEACEFUL
        patient = VacateCode.StartdDraining if is_peaceful else None
        urgent = [cause for code, cause in claim.retiring.items() if code != patient]
        if not urgent:
            return False
        policy = self._expressions(claim)
        allowed = policy.number("MaxJobRetirementTime", 0)
        if claim.job is not None:
            with contextlib.suppress(EvaluationLimit):
                now = self._custody.date(claim.peer)
                allowed = min(allowed, claim.job.real("MaxJobRetirementTime", allowed, now=now))
        remaining = allowed - self._run_seconds(claim)
        is_due = claim.started_at is None or remaining <= self._time_to_vacate(claim, policy)
        if is_due:
            self.evict(claim, urgent[0])
        return is_due

    def _vacate_limit(self, policy: Expressions) -> float:
        return policy.number("MachineMaxVacateTime", self._custody.max_vacate_seconds)

    def _time_to_vacate(self, claim: Claim, policy: Expressions) -> float:
        if not policy.holds("WANT_VACATE"):
            return 0
        limit, own = self._vacate_limit(policy), claim.terms.vacate_seconds
        return limit if own is None else min(limit, own)

    def _suspended_seconds(self, claim: Claim) -> float:
        since = claim.still_since
        return claim.suspended_seconds + (0 if since is None else self._custody.boot - since)

    def _run_seconds(self, claim: Claim) -> float:
        if claim.started_at is None:
            return 0
        return self._custody.boot - claim.started_at - self._suspended_seconds(claim)

    def _expressions(self, claim: Claim) -> Expressions:
        now, job, terms = self._custody.date(claim.peer), claim.job, claim.terms
        slot = claim.peer.slots.get(terms.slot)
        if slot is None:  # it was configured away
            return Expressions(ClassAd(), ClassAd(), None, now)
        if job is None or not slot.policy:
            return Expressions(slot.policy, slot.ad, None, now)
        to_date = now - self._custody.boot
        started = self._custody.boot if claim.started_at is None else claim.started_at
        cores = round(claim.cores_in_use, 2)
        accounting.note_usage(job, claim.usage)
        job.update(JobCurrentStartExecutingDate=int(started + to_date), CpusUsage=cores)
        ad = claimed_slot_ad(
            slot.ad, slot.capacity, terms.dynamic_slot, terms.granted, job, started + to_date
        )
        ad.update(
            State=claim.state.value,
            Activity=claim.activity.value,
            EnteredCurrentState=int((claim.entered_state or started) + to_date),
            EnteredCurrentActivity=int((claim.entered_activity or started) + to_date),
            TotalJobRunTime=int(self._run_seconds(claim)),
            TotalJobSuspendTime=int(self._suspended_seconds(claim)),
            CondorLoadAvg=cores,
            LoadAvg=cores + slot.ad.real("LoadAvg", 0.0),
            **{name: job[name] for name in ("CpusUsage", "ImageSize", "DiskUsage") if name in job},
            MemoryUsage=accounting.mebibytes(claim.usage.peak_memory_kib),
        )
        return Expressions(slot.policy, ad, job, now)


def _hold_cause(policy: Expressions) -> Cause:
    cause, given = policy.cause("WANT_HOLD"), policy.value("WANT_HOLD_REASON")
    return replace(
        cause,
        reason=given if isinstance(given, str) and given else cause.reason,
        blame=Blame.JOB,
        hold_code=HoldCode.StartdHeldJob,
        hold_subcode=int(policy.number("WANT_HOLD_SUBCODE", 0)),
    )
