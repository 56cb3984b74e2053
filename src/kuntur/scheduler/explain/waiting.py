"""Explain an idle job, from the matchmaker's verdicts on its class."""

from collections.abc import Sequence
from itertools import islice

from kuntur.classad import ClassAd
from kuntur.formats import words
from kuntur.model.jobs import Universe, VacateCode
from kuntur.model.slots import SlotKind
from kuntur.model.tickets import Cause, Ticket, Who
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain import allowances
from kuntur.scheduler.explain import tickets as told
from kuntur.scheduler.explain.diagnosis import (
    CHECKED_AGAIN,
    END_DRAIN,
    GIVE_UP,
    SEE_MACHINES,
    Diagnosis,
    Remedy,
    amount,
    edit,
    expression_findings,
    in_sentence,
    resource_noun,
    sentence,
)
from kuntur.scheduler.explain.gangs import waiting as gang_waiting
from kuntur.scheduler.explain.gangs.misfit import smaller_nodes, too_large
from kuntur.scheduler.explain.nearest import nearest, nearest_remedies
from kuntur.scheduler.explain.obstacles import Wording
from kuntur.scheduler.explain.pilots import with_pilots
from kuntur.scheduler.explain.standing import Standing, is_refused, prepares_at
from kuntur.scheduler.explain.survey import survey
from kuntur.scheduler.explain.turns import line_of, share_findings
from kuntur.scheduler.gangs.placing.outlook import AtBest, name_of
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.delays import QUEUE_IS_FULL
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.workers.roster import Slot

_SLOTS_NAMED = 5
_SILENT_ON_NODES = ("no_worker", "over_limit", "limit", "quota", "ceiling", "deferred")
_COUNTED: dict[int, str] = {
    Universe.SCHEDULER: "MAX_RUNNING_SCHEDULER_JOBS",
    Universe.LOCAL: "MAX_RUNNING_LOCAL_JOBS",
}


def idle(
    scheduler: Scheduler, job: Job, standing: Standing, tickets: Sequence[Ticket]
) -> Sliced[Diagnosis]:
    now, ad, own, shares = scheduler.queue.now, job.ad.copy(), job.job_class, scheduler.shares
    assert own is not None
    notes = allowances.affiliation_notes(shares, job.cluster.user, own.claim, ad)
    earlier = _earlier(job, tickets, now)
    if is_refused(job, standing):
        return _refused(job, tickets)
    awaited = list(islice(scheduler.matchmaker.outlook.awaited_for(own, now), _SLOTS_NAMED))
    match standing.waits_for:
        case "no_worker" | "not_now" if awaited:
            found = _out_of_contact(awaited)
        case "no_worker":
            found = _no_worker(own, is_shared=shares.is_shared)
        case "over_limit" if standing.lacking:
            found = allowances.over_limit(scheduler, own, standing.lacking)
        case "limit" | "quota" | "ceiling":
            found = allowances.capped(scheduler, own, standing.lacking)
        case "deferred":
            found = _deferred(job, now)
        case "unmatchable" if not standing.slots:
            found = no_such_universe(ad)
        case "unmatchable" | "not_now" if standing.gang:
            found = yield from no_fit_for_gang(standing.gang.best, standing.slots, now)
        case "unmatchable" | "not_now":
            found = yield from no_fit(ad, standing.slots, now)
        case _ if standing.gang:
            found = yield from gang_waiting.in_line(scheduler, job, standing.gang)
        case _:
            found = yield from _in_line(scheduler, job, ad, standing)
    found = found._replace(waits_for=found.waits_for or standing.waits_for)
    found = with_pilots(found, scheduler.matchmaker.outlook.prospects.values(), own, now)
    cause = found.cause
    if standing.gang and standing.waits_for in _SILENT_ON_NODES:
        cause = f"It needs {words.count(standing.gang.best.cast.size, 'node')} at once. {cause}"
    if tickets and tickets[-1].cause.is_eviction:
        cause = f"It was evicted from {tickets[-1].worker}, and now {in_sentence(cause)}."
    evidence = [*found.evidence, *map(Finding, notes), *earlier]
    return Diagnosis(cause, evidence, found.remedies, found.waits_for)


def not_materialized(scheduler: Scheduler, cluster: Cluster) -> Diagnosis:
    limit, idle_limit = map(cluster.edits.get, ("JobMaterializeLimit", "JobMaterializeMaxIdle"))
    made = Finding(f"{cluster.admitted:,} of the cluster's {words.count(cluster.size)} are made.")
    if scheduler.admission.is_starved(cluster):
        why = QUEUE_IS_FULL
    elif isinstance(limit, int) and 0 < limit <= len(cluster.jobs):
        why = f"`max_materialize` allows {words.count(limit)} in the queue at once"
    elif isinstance(idle_limit, int) and idle_limit > 0:
        why = f"`max_idle` allows {words.count(idle_limit)} to be idle or held at once"
    else:
        why = "the pool is still taking in the cluster's jobs"
    remedy = Remedy("It is made as the jobs before it move on.", [f"kuntur why {cluster.id}"])
    return Diagnosis(f"It is not yet materialized: {why}.", [made], [remedy], "not_materialized")


def no_fit(ad: ClassAd, slots: Sequence[Slot], now: float) -> Sliced[Diagnosis]:
    """For a job that each of the slots turns away, even when empty."""
    wording = Wording(ad, slots, now)
    obstacles = yield from survey(ad, slots, now)
    if not obstacles:
        return Diagnosis("No machine took it when it was last tried, but one would now.")
    lasting = [each for each in obstacles if not each.passing]
    if len({slot for each in lasting for slot in each.failures}) < len(slots):
        cause = f"No machine will run it for now: {wording.cause(obstacles)}."
        closures = _closures([(slot, slot.closed) for slot in slots if slot.closed], wording)
        return Diagnosis(
            cause, wording.findings(obstacles) + closures, [CHECKED_AGAIN, SEE_MACHINES]
        )
    remedies = wording.remedies(lasting)
    if found := (yield from nearest(ad, slots, lasting, now)):
        remedies += nearest_remedies(ad, found, wording.name(found.slot))
    elif any(each.side == "machine" for each in lasting) and not remedies:
        text = "That is the machine's policy, which its owner can change there, as with:"
        remedies.append(Remedy(text, ["kuntur reconfig START=true"]))
    cause = f"No machine can run it: {wording.cause(lasting)}."
    return Diagnosis(cause, wording.findings(lasting), [*(remedies or [SEE_MACHINES]), GIVE_UP])


def no_fit_for_gang(best: AtBest, slots: Sequence[Slot], now: float) -> Sliced[Diagnosis]:
    cast = best.cast
    role = next((role for role in cast.roles if not role.usable), None)
    if role is None:
        return (yield from too_large(best, slots, now))
    found = yield from no_fit(role.job.ad.copy(), slots, now)
    opening, _, reason = found.cause.partition(": ")
    if reason:
        whom = name_of(role, cast)
        found = found._replace(cause=f"{opening.replace(' it', f' {whom}', 1)}: {reason}")
    cause = f"It needs {words.count(cast.size, 'node')} at once. {found.cause}"
    # An edit would be made to all its procs.
    remedies = [each for each in found.remedies if len(cast.roles) == 1 or not each.is_an_edit()]
    if cast.size > 1 and (smaller := (yield from smaller_nodes(cast, role, slots, now))):
        remedies = [*smaller, GIVE_UP]  # what one node could have may be too much for all
    return found._replace(cause=cause, remedies=remedies)


def _in_line(scheduler: Scheduler, job: Job, ad: ClassAd, standing: Standing) -> Sliced[Diagnosis]:
    now, full, own, place = scheduler.queue.now, standing.full, job.job_class, job.entry
    assert own is not None and place is not None
    wording = Wording(ad, standing.slots, now)
    closures = [(slot, slot.closed) for slot in standing.closed if slot.closed]
    evidence = [
        *_reservations(scheduler, own, standing),
        *_shortages(full, wording),
        *_other_servers(standing, wording),
        *allowances.cap_findings(scheduler, own, standing.lacking),
        *_closures(closures, wording),
    ]
    usable = dict.fromkeys(standing.slots).keys() - standing.unfit
    line = yield from line_of(scheduler, own, place, usable)
    shares = yield from share_findings(scheduler, own, line)
    evidence = [*shares, *evidence] if line.before else [*evidence, *shares]
    # Their clauses read what is free, so only a fit against that tells which one fails.
    subtle = [slot for slot, short in full.items() if not short]
    evidence += wording.findings((yield from survey(ad, subtle, now, as_they_are=True)))
    evidence += wording.findings((yield from survey(ad, standing.unfit, now)))
    if standing.waits_for == "closed" and closures:
        closure = closures[0][1]
        cause = f"The machines that could run it take no jobs now: {in_sentence(closure.reason)}."
        remedies = [Remedy(closure.remedy)] if closure.remedy else []
        if closure.hold_code == VacateCode.StartdDraining:
            remedies = [END_DRAIN]
        return Diagnosis(cause, evidence, [*remedies, SEE_MACHINES])
    if standing.waits_for == "next" or not (full or standing.kept):
        return Diagnosis(f"A machine has room for it, and {line.in_words()}.", evidence)
    remedies = [Remedy("It starts by itself when there is room. To see what runs:", ["kuntur q"])]
    if knob := _COUNTED.get(job.integer("JobUniverse", 0, now)):
        text = f"{knob} limits how many such jobs run at once. Raise it if they wait for this one."
        remedies.append(Remedy(text))
    if line.jobs_ahead:
        priority = job.integer("JobPrio", 0, now) + 1
        among = " among its owner's jobs" * bool(shares)
        text = f"A higher `priority` moves it up{among} (`kuntur shims` installs condor_qedit):"
        remedies.append(Remedy(text, [edit("JobPrio", str(priority))]))
    remedies += [allowances.SEE_SHARES] * bool(shares)
    is_behind = standing.waits_for == "busy" and line.before
    cause = f"{_lack_of_room(standing)}, and {line.in_words()}."
    return Diagnosis(cause, evidence, remedies, "fair_share" if is_behind else None)


def _lack_of_room(standing: Standing) -> str:
    match standing.waits_for:
        case "own_reservation":
            return "A machine is reserved for it, where it starts once enough jobs have ended"
        case "reserved":
            return "The room that it could have is reserved for a larger job"
        case "other_server":
            return "The machines that could run it are taken by another server's jobs"
    full = standing.full
    divisible = (short for slot, short in full.items() if slot.kind is SlotKind.PARTITIONABLE)
    names = dict.fromkeys(name for short in divisible for name in short)
    lacking = words.series([resource_noun(name) for name in names])
    return "The machines that could run it are busy" + f" (short of {lacking})" * bool(names)


def _reservations(scheduler: Scheduler, own: JobClass, standing: Standing) -> list[Finding]:
    reservations, usable = scheduler.matchmaker.reservations, {*standing.kept, *standing.full}
    findings = [
        allowances.reservation_finding(scheduler.shares, each, is_own=each.job_class is own)
        for each in reservations.of_class.values()
        if (each.slot in usable or not usable.isdisjoint(each.rooms))
        and (each.job_class is own or each.binds(own))
    ]
    if own.lapses and own not in reservations.of_class:
        findings.append(Finding(allowances.LAPSED))
    return findings[:_SLOTS_NAMED]


def _other_servers(standing: Standing, wording: Wording) -> list[Finding]:
    shared = [slot for slot in standing.full if slot.foreign or slot in standing.lent]
    details = [f"{wording.name(s)} {allowances.foreign_use(s)}" for s in shared[:_SLOTS_NAMED]]
    text = f"Another server shares {wording.share(len(shared))}, and the servers take turns there."
    return [Finding(text, details, machines=len(shared))] if shared else []


def _out_of_contact(machines: list[str]) -> Diagnosis:
    return Diagnosis(
        "No machine that can run it is connected at the moment.",
        [Finding(f"{name} is out of contact, and may be able to run it.") for name in machines],
        [Remedy("Wait, or have those workers and their network checked."), SEE_MACHINES],
    )


def _no_worker(job_class: JobClass, *, is_shared: bool) -> Diagnosis:
    if is_shared and job_class.kind is not SlotKind.PARTITIONABLE:
        cause = "The server's own worker, which runs local and scheduler jobs, is not connected."
        text = "The server starts it within seconds. If it stays away, the server's log says why."
        return Diagnosis(cause, remedies=[Remedy(text)])
    remedy = Remedy("To start the worker:", ["kuntur up"])
    if is_shared:
        text = "An administrator starts the workers again, or adds a machine with a join token:"
        remedy = Remedy(text, ["kuntur token join", "kuntur worker --join TOKEN"])
    return Diagnosis("No worker is connected to the pool, so nothing can run it.", [], [remedy])


def _shortages(full: dict[Slot, dict[str, int]], wording: Wording) -> list[Finding]:
    details = []
    for slot, short in list(full.items())[:_SLOTS_NAMED]:
        if slot.kind is SlotKind.STATIC:
            details.append(f"{wording.name(slot)} is taken by another job")
            continue
        for name, needed in short.items():
            free, whole = amount(name, max(slot.free[name], 0)), amount(name, slot.capacity[name])
            if name == "Jobs":
                details.append(f"{wording.name(slot)} runs {words.count(slot.capacity[name])}")
            else:
                noun = f" of {name.lower()}" if name in ("Memory", "Disk") else ""
                details.append(
                    f"{wording.name(slot)} has {free}{noun} free out of {whole}, "
                    f"and the job needs {amount(name, needed)}"
                )
    text = f"It fits {wording.share(len(full))} once other jobs make room."
    return [Finding(text, details, machines=len({slot.worker for slot in full}))] if full else []


def _closures(closed: Sequence[tuple[Slot, Cause]], wording: Wording) -> list[Finding]:
    findings = []
    for slot, cause in closed[:_SLOTS_NAMED]:
        text = sentence(f"{wording.name(slot)} takes no jobs: {in_sentence(cause.reason)}")
        findings += [Finding(text), *expression_findings(cause.evidence)]
    if more := len(closed[_SLOTS_NAMED:]):
        findings.append(Finding(f"Nor do {words.count(more, f'more {wording.noun}')}."))
    return findings


def _refused(job: Job, tickets: Sequence[Ticket]) -> Diagnosis:
    remedy = Remedy(
        "A refusal costs the job nothing, and it will be offered again. If this goes on, the "
        "worker and the server see the machine differently: compare their clocks, and see",
        ["kuntur status"],
    )
    if not (job.refusals and tickets):
        cause = "A worker refused a job like it, so such jobs pause before their next offer."
        return Diagnosis(cause, remedies=[remedy], waits_for="refused")
    last = tickets[-1]
    evidence = [
        Finding(f"It was refused {words.count(job.refusals, 'time')} in a row; none is a start."),
        *expression_findings(last.cause.evidence, "The clause"),
    ]
    cause = f"The worker on {last.worker} refused it: {told.refusal(last)}."
    return Diagnosis(cause, evidence, [remedy], "refused")


def _earlier(job: Job, tickets: Sequence[Ticket], now: float) -> list[Finding]:
    """How a job that has been on a machine came to be idle again."""
    last = next((t for t in reversed(tickets) if t.cause.who is not Who.REFUSAL), None)
    if last is None:
        return []
    findings = [Finding(f"Its last attempt, on {last.worker}, ended: {told.ending(last)}.")]
    findings += expression_findings(last.cause.evidence)
    if last.cause.who is Who.JOB and "RequeueReason" in job.ad:
        findings.append(Finding("Its `on_exit_remove` or `max_retries` has it run again."))
    return findings + [finding for finding in told.stderr_findings(job, last, now) if finding.tail]


def _deferred(job: Job, now: float) -> Diagnosis:
    start = job.integer("DeferralTime", 0, now)
    text = f"It may take a machine in {words.duration(prepares_at(job, now) - now)}."
    return Diagnosis(
        f"Its start is deferred: `deferral_time` is {words.duration(start - now)} from now.",
        [Finding(text, values={"DeferralTime": str(start)})],
        [Remedy("It starts by itself. To run it now, submit it without `deferral_time`.")],
    )


def no_such_universe(ad: ClassAd) -> Diagnosis:
    number = ad.get("JobUniverse")
    remedy = Remedy(
        "If one machine will do, submit again with:", submit_lines=["universe = vanilla"]
    )
    cause = f"No machine can run it: this pool runs no jobs of its universe ({number})."
    return Diagnosis(cause, remedies=[remedy, GIVE_UP])
