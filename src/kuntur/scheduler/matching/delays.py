"""In a line, what keeps jobs waiting other than the machines being busy."""

from kuntur.scheduler.fit import Demand
from kuntur.scheduler.gangs.placing.roles import cast_of
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.matching.prospects import welcoming
from kuntur.scheduler.matching.verdicts import least_price, verdict

QUEUE_IS_FULL = (
    "the queue has all the jobs that MAX_JOBS_PER_OWNER, MAX_JOBS_PER_SUBMISSION or "
    "MAX_JOBS_SUBMITTED allows"
)


def delays_of(matchmaker: Matchmaker, job_class: JobClass, now: float) -> list[str]:
    if job_class.kind is None:
        return []
    willing = welcoming(matchmaker.outlook.prospects.values(), job_class, now)
    if willing and all(each.is_failing for each in willing):
        return [each.news[0].removesuffix(".") for each in willing]
    if not (slots := matchmaker.roster.slots[job_class.kind]):
        # The server starts the worker for local and scheduler universe jobs by itself.
        is_lacking = matchmaker.shares.is_shared and job_class.kind.is_vanilla and not willing
        return ["no machine is connected to the pool"] * is_lacking
    shares, outlook = matchmaker.shares, matchmaker.outlook
    found = [
        slot.closed.reason
        for slot in slots
        if slot.closed and isinstance(verdict(job_class, slot, now).answer, Demand)
    ]
    if job_class.parts:
        needs = cast_of(job_class, matchmaker.roster, now).least_needs(shares, now)
    else:
        needs = shares.needs(job_class.submitter, least_price(job_class, shares.weights, now))
    cap = matchmaker.reservations.lacking(job_class, needs)
    if cap is not None and outlook.obstacle(job_class, now) is None:
        found.append(f"too little is left of {outlook.name(cap)}")
    return found
