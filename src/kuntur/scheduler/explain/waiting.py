"""Explain an idle job, from the matchmaker's verdicts on its class."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.formats import words
from kuntur.model.jobs import Universe, VacateCode
from kuntur.model.slots import SlotKind, amounts
from kuntur.model.tickets import Cause, Ticket, Who
from kuntur.protocol.why import Finding, Wait
from kuntur.scheduler.actions import Sliced
from kuntur.scheduler.classes import Entry, JobClass
from kuntur.scheduler.explain import tickets as told
from kuntur.scheduler.explain.diagnosis import (
    GIVE_UP,
    Diagnosis,
    Remedy,
    amount,
    edit,
    expression_findings,
    in_sentence,
    resource_noun,
    sentence,
)
from kuntur.scheduler.explain.nearest import nearest, nearest_remedies
from kuntur.scheduler.explain.obstacles import Wording
from kuntur.scheduler.explain.survey import survey
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.matchmaker import judge
from kuntur.scheduler.roster import Slot
from kuntur.scheduler.scheduler import Scheduler

_SLOTS_NAMED = 5
_SEE_MACHINES = Remedy("To see the machines:", ["kuntur status"])


class Standing(NamedTuple):
    """How a class of jobs stands with each slot. `key` is alike for classes with one cause."""

    waits_for: Wait
    key: Hashable
    slots: list[Slot]
    unfit: list[Slot]
    closed: list[Slot]
    full: dict[Slot, dict[str, int]]  # with the requests for which too little is free


def standing_of(scheduler: Scheduler, job_class: JobClass) -> Standing:
    now, job = scheduler.queue.now, job_class.first()[3]
    slots = list(scheduler.roster.slots[job_class.kind]) if job_class.kind else []
    unfit, closed, full, faults = [], [], {}, set()
    for slot in slots:
        answer, _, holds_for_any_room = scheduler.matchmaker.verdict(job_class, slot, now)
        if not isinstance(answer, Demand):
            unfit.append(slot)
            faults.add(answer.evidence.expression)
        elif slot.closed:
            closed.append(slot)
        elif short := {r: n for r, n in amounts(answer.requested).items() if n > slot.free[r]}:
            full[slot] = short
        elif not (holds_for_any_room or isinstance(judge(job, slot, slot.free, now)[0], Demand)):
            full[slot] = {}
    waits_for: Wait
    key: Hashable = None
    if scheduler.matchmaker.obstacle(job_class, now) is not None:
        waits_for, key = "unmatchable", frozenset(faults)
    elif not slots:
        waits_for = "no_worker"
    elif len(unfit) == len(slots):
        is_early = _prepares_at(job, now) > now
        waits_for, key = ("deferred", None) if is_early else ("not_now", frozenset(faults))
    elif len(unfit) + len(closed) + len(full) < len(slots):
        waits_for = "next"
    elif full:
        waits_for, key = "busy", frozenset(name for short in full.values() for name in short)
    else:
        waits_for = "closed"
    return Standing(waits_for, key, slots, unfit, closed, full)


def is_refused(job: Job, standing: Standing) -> bool:
    """Matching pauses for a whole class when a worker turns down its first job."""
    first = job.job_class.first()[3] if job.job_class else job
    return standing.waits_for == "next" and bool(job.refusals or first.refusals)


def idle(
    scheduler: Scheduler, job: Job, standing: Standing, tickets: Sequence[Ticket]
) -> Sliced[Diagnosis]:
    now, ad = scheduler.queue.now, job.ad.copy()
    earlier = _earlier(job, tickets, now)
    if is_refused(job, standing):
        return _refused(job, tickets)
    match standing.waits_for:
        case "no_worker":
            cause = "No worker is connected to the pool, so nothing can run it."
            found = Diagnosis(cause, remedies=[Remedy("To start the worker:", ["kuntur up"])])
        case "deferred":
            found = _deferred(job, now)
        case "unmatchable" if not standing.slots:
            found = no_such_universe(ad)
        case "unmatchable" | "not_now":
            found = yield from no_fit(ad, standing.slots, now)
        case _:
            found = yield from _in_line(scheduler, job, ad, standing)
    cause = found.cause
    if tickets and tickets[-1].cause.is_eviction:
        cause = f"It was evicted from {tickets[-1].worker}, and now {in_sentence(cause)}."
    return Diagnosis(cause, [*found.evidence, *earlier], found.remedies, standing.waits_for)


def not_materialized(cluster: Cluster) -> Diagnosis:
    limit, idle_limit = map(cluster.edits.get, ("JobMaterializeLimit", "JobMaterializeMaxIdle"))
    made = Finding(f"{cluster.admitted:,} of the cluster's {words.count(cluster.size)} are made.")
    if isinstance(limit, int) and 0 < limit <= len(cluster.jobs):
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
        remedy = Remedy("This changes with time, and is checked again every second.")
        closures = _closures([(slot, slot.closed) for slot in slots if slot.closed], wording)
        return Diagnosis(cause, wording.findings(obstacles) + closures, [remedy, _SEE_MACHINES])
    remedies = wording.remedies(lasting)
    if found := (yield from nearest(ad, slots, lasting, now)):
        remedies += nearest_remedies(ad, found, wording.name(found.slot))
    elif any(each.side == "machine" for each in lasting) and not remedies:
        text = "That is the machine's policy, which its owner can change, as with:"
        remedies.append(Remedy(text, ["kuntur up START=true"]))
    cause = f"No machine can run it: {wording.cause(lasting)}."
    return Diagnosis(cause, wording.findings(lasting), [*(remedies or [_SEE_MACHINES]), GIVE_UP])


def _in_line(scheduler: Scheduler, job: Job, ad: ClassAd, standing: Standing) -> Sliced[Diagnosis]:
    now, full = scheduler.queue.now, standing.full
    wording = Wording(ad, standing.slots, now)
    closures = [(slot, slot.closed) for slot in standing.closed if slot.closed]
    evidence = [*_shortages(full, wording), *_closures(closures, wording)]
    ahead = yield from _jobs_ahead(scheduler, job.job_class, job.entry, standing)
    # Their clauses read what is free, so only a fit against that tells which one fails.
    subtle = [slot for slot, short in full.items() if not short]
    evidence += wording.findings((yield from survey(ad, subtle, now, as_they_are=True)))
    evidence += wording.findings((yield from survey(ad, standing.unfit, now)))
    line = f"{words.count(ahead)} {words.agree(ahead, 'is', 'are')} ahead of it"
    line = line if ahead else "no job is ahead of it"
    if standing.waits_for == "closed" and closures:
        closure = closures[0][1]
        cause = f"The machines that could run it take no jobs now: {in_sentence(closure.reason)}."
        remedies = [Remedy(closure.remedy)] if closure.remedy else []
        if closure.hold_code == VacateCode.StartdDraining:
            remedies = [Remedy("To end the drain:", ["kuntur drain --cancel"])]
        return Diagnosis(cause, evidence, [*remedies, _SEE_MACHINES])
    if not full or standing.waits_for == "next":
        return Diagnosis(f"A machine has room for it, and {line}.", evidence)
    divisible = (short for slot, short in full.items() if slot.kind is SlotKind.PARTITIONABLE)
    names = dict.fromkeys(name for short in divisible for name in short)
    lacking = words.series([resource_noun(name) for name in names])
    cause = "The machines that could run it are busy" + f" (short of {lacking})" * bool(names)
    remedies = [Remedy("It starts by itself when there is room. To see what runs:", ["kuntur q"])]
    if ahead:
        priority = job.integer("JobPrio", 0, now) + 1
        text = "A higher `priority` moves it up (`kuntur shims` installs condor_qedit):"
        remedies.append(Remedy(text, [edit("JobPrio", str(priority))]))
    return Diagnosis(f"{cause}, and {line}.", evidence, remedies)


def _jobs_ahead(
    scheduler: Scheduler, own: JobClass | None, place: Entry | None, standing: Standing
) -> Sliced[int]:
    """Those before it in line that could take one of the same slots."""
    assert own is not None and place is not None
    usable, ahead = set(standing.slots).difference(standing.unfit), 0
    for other in list(scheduler.queue.idle.classes.values()):
        is_rival = other.size and other.kind is own.kind
        if is_rival and (-other.favour, other.first()) < (-own.favour, place):
            now = scheduler.queue.now
            verdicts = (scheduler.matchmaker.verdict(other, slot, now) for slot in usable)
            if any(isinstance(verdict.answer, Demand) for verdict in verdicts):
                before = (job.entry < place for job in other.members() if job.entry)
                ahead += other.size if other.favour > own.favour else sum(before)
        yield
    return ahead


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


def _prepares_at(job: Job, now: float) -> int:
    return job.integer("DeferralTime", 0, now) - job.integer("DeferralPrepTime", 0, now)


def _deferred(job: Job, now: float) -> Diagnosis:
    start = job.integer("DeferralTime", 0, now)
    text = f"It may take a machine in {words.duration(_prepares_at(job, now) - now)}."
    return Diagnosis(
        f"Its start is deferred: `deferral_time` is {words.duration(start - now)} from now.",
        [Finding(text, values={"DeferralTime": str(start)})],
        [Remedy("It starts by itself. To run it now, submit it without `deferral_time`.")],
    )


def no_such_universe(ad: ClassAd) -> Diagnosis:
    number = ad.get("JobUniverse")
    name = next((each.name.lower() for each in Universe if each == number), str(number))
    remedy = Remedy(
        "If one machine will do, submit again with:", submit_lines=["universe = vanilla"]
    )
    cause = f"No machine can run it: this pool runs no jobs of the {name} universe."
    return Diagnosis(cause, remedies=[remedy, GIVE_UP])
