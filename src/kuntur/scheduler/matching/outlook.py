"""Whether waiting can help a class of jobs, and in a few words what it waits for."""

from collections.abc import Iterator

from kuntur.classad import EvaluationLimit
from kuntur.model.slots import SlotKind
from kuntur.scheduler.culprits import narrowed
from kuntur.scheduler.fit import Demand, Misfit
from kuntur.scheduler.gangs.placing.outlook import at_best, fits_with_awaited, why_it_does_not_fit
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.prospects import Prospect, welcoming
from kuntur.scheduler.matching.verdicts import price, verdict
from kuntur.scheduler.sharing.charges import Cap, Needs
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.slot_ads import with_room
from kuntur.scheduler.workers.roster import Roster, Slot


class Outlook:
    def __init__(self, roster: Roster, shares: Shares) -> None:
        self._roster = roster
        self._shares = shares
        self.prospects: dict[str, Prospect] = {}

    def needs(self, job_class: JobClass, slot: Slot, demand: Demand, now: float) -> Needs:
        charge = price(job_class, slot, demand.rounded, self._shares.weights, now)
        return self._shares.needs(job_class.submitter, charge)

    def beyond_reach(self, submitter: Submitter, needs: Needs) -> Cap | None:
        """A cap of which the job needs more than there is in all."""
        most = self._shares.most
        return next((cap for cap, amount in needs.items() if amount > most(cap, submitter)), None)

    def obstacle(self, job_class: JobClass, now: float) -> str | None:
        """Why waiting will not help these jobs, if it will not."""
        if job_class.obstacle is None:
            job_class.obstacle = (self._find_obstacle(job_class, now),)
        return job_class.obstacle[0]

    def describe_obstacle(self, job_class: JobClass, now: float) -> str | None:
        """The same, naming only the part of the clause that is to blame, which costs more."""
        reason = self.obstacle(job_class, now)
        if reason is None or job_class.kind is None:
            return reason
        slot, job = next(iter(self._roster.slots[job_class.kind])), job_class.first()[3]
        misfit = verdict(job_class, slot, now).answer
        if not isinstance(misfit, Misfit) or misfit.reason != reason or misfit.clause is None:
            return reason
        try:
            return narrowed(misfit, job.ad, with_room(slot.ad, slot.capacity), now).reason
        except EvaluationLimit:
            return reason

    def awaited_for(self, job_class: JobClass, now: float) -> Iterator[str]:
        """The workers that may be back at any moment, and may then run these jobs."""
        if job_class.kind is SlotKind.PARTITIONABLE:
            for name, (_, slots) in self._roster.awaited.items():
                answers = (verdict(job_class, slot, now).answer for slot in slots or ())
                if slots is None or any(isinstance(answer, Demand) for answer in answers):
                    yield name

    def name(self, cap: Cap) -> str:
        match cap.kind:
            case "limit":
                return f"the concurrency limit {cap.name}"
            case "quota":
                return f"the quota of the group {self._shares.quotas.of(cap.name).rules.name}"
            case "ceiling":
                return f"the ceiling of {cap.name}"
            case "running":
                return "the pool's MAX_JOBS_RUNNING"
            case "scheduler":
                return "the pool's MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"

    def too_much(self, submitter: Submitter, cap: Cap, amount: float) -> str:
        most = self._shares.most(cap, submitter)
        return f"it needs {amount:,.6g} of {self.name(cap)}, which is {most:,.6g}"

    def _find_obstacle(self, job_class: JobClass, now: float) -> str | None:
        if not self._roster.workers:
            return None
        if job_class.kind is None:
            universe = job_class.first()[3].ad.get("JobUniverse")
            return f"no machine runs jobs of its universe (JobUniverse is {universe})"
        is_hoped_for = bool(welcoming(self.prospects.values(), job_class, now))
        if job_class.parts:
            return None if is_hoped_for else self._find_gang_obstacle(job_class, now)
        misfit = capped = None
        is_hopeless = False
        for slot in self._roster.slots[job_class.kind]:
            answer = verdict(job_class, slot, now).answer
            if isinstance(answer, Misfit):
                if answer.passing or answer.too_costly:
                    return None
                misfit = misfit or answer.reason
                continue
            needs = self.needs(job_class, slot, answer, now)
            if (cap := self.beyond_reach(job_class.submitter, needs)) is None:
                return None
            capped = capped or self.too_much(job_class.submitter, cap, needs[cap])
            is_hopeless |= cap.kind != "quota"  # which may grow with the pool
        if (
            (capped or misfit)
            and not is_hopeless
            and (is_hoped_for or any(self.awaited_for(job_class, now)))
        ):
            return None
        return capped or misfit

    def _find_gang_obstacle(self, job_class: JobClass, now: float) -> str | None:
        roster, submitter = self._roster, job_class.submitter
        if not roster.slots[SlotKind.PARTITIONABLE]:
            return None
        best = at_best(job_class, roster, self._shares, now)
        if best.packing.is_whole:
            cap = self.beyond_reach(submitter, best.needs)
            if cap is None or (cap.kind == "quota" and roster.awaited):
                return None
            return self.too_much(submitter, cap, best.needs[cap])
        may_pass = any(role.reads_clock or role.too_costly for role in best.cast.roles)
        if may_pass or fits_with_awaited(job_class, roster, now):
            return None
        return why_it_does_not_fit(best, roster, now)
