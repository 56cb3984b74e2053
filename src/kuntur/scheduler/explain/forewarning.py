"""Warn, as jobs are submitted, of those that cannot run or are not charged as they ask."""

from collections.abc import Sequence

from kuntur.classad import ClassAd, EvaluationLimit
from kuntur.formats import words
from kuntur.protocol.why import Sample
from kuntur.scheduler.explain import allowances, waiting
from kuntur.scheduler.explain.diagnosis import GIVE_UP, Diagnosis, pattern
from kuntur.scheduler.explain.standing import standing_of
from kuntur.scheduler.fit import Demand, fit
from kuntur.scheduler.matching.classes import kind_of
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced

_MOST_WARNINGS = 3


def forewarnings(scheduler: Scheduler, samples: Sequence[Sample]) -> Sliced[list[str]]:
    warnings: dict[str, str] = {}
    for sample in samples:
        try:
            found = yield from _why_never(scheduler, sample)
        except EvaluationLimit:
            break  # the matchmaker holds such a job, and says why
        if found is not None:
            warnings.setdefault(pattern(found.cause), _warning(sample, found))
        for note in _notes(scheduler, sample):
            warnings.setdefault(note, f"job {sample.job}: {note}")
        if len(warnings) >= _MOST_WARNINGS:
            break
        yield
    return list(warnings.values())


def _notes(scheduler: Scheduler, sample: Sample) -> list[str]:
    if (cluster := scheduler.queue.clusters.get(sample.job.cluster)) is None:
        return []
    ad = ClassAd.from_wire(sample.ad, base=cluster.edits)
    if not isinstance(claim := ad.get("AccountingGroup"), str):
        return []
    return allowances.affiliation_notes(scheduler.shares, cluster.user, claim, ad)


def _why_never(scheduler: Scheduler, sample: Sample) -> Sliced[Diagnosis | None]:
    queue, now = scheduler.queue, scheduler.queue.now
    cluster, job = queue.clusters.get(sample.job.cluster), queue.find(sample.job)
    if job is not None and not job.attempts and not job.cluster.costly:
        ad = job.ad
        job = job.cluster.gang.leader if job.cluster.gang else job
        if job.job_class and scheduler.matchmaker.outlook.obstacle(job.job_class, now):
            standing = standing_of(scheduler, job.job_class)
            if standing.waits_for == "over_limit" and standing.lacking:
                return allowances.over_limit(scheduler, job.job_class, standing.lacking)
            if standing.gang:
                return (yield from waiting.no_fit_for_gang(standing.gang.best, standing.slots, now))
    elif cluster is not None and sample.job.proc >= cluster.admitted:
        ad = ClassAd.from_wire(sample.ad, base=cluster.edits)
    else:
        return None
    if (kind := kind_of(ad)) is None:
        return waiting.no_such_universe(ad)
    prospects = scheduler.matchmaker.outlook.prospects.values() if kind.is_vanilla else ()
    if any(each.may_run(ad, now) for each in prospects):
        return None
    slots = list(scheduler.roster.slots[kind])
    for slot in slots:
        answer = fit(ad, slot.ad, slot.kind, slot.capacity, now)
        if isinstance(answer, Demand) or answer.passing:
            return None
        yield
    return (yield from waiting.no_fit(ad, slots, now)) if slots else None


def _warning(sample: Sample, found: Diagnosis) -> str:
    others = f" and {words.count(sample.count - 1, 'other')} like it" * (sample.count > 1)
    text = f"job {sample.job}{others} will stay idle. {found.cause}"
    for remedy in found.remedies[:1]:
        if remedy is not GIVE_UP and not remedy.commands:
            lines = words.series([f"`{line}`" for line in remedy.submit_lines])
            text += f" {remedy.text.removesuffix(':')} {lines}." if lines else f" {remedy.text}"
    return f"{text} See `kuntur why {sample.job}`."
