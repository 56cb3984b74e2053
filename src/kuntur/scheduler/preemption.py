"""Make room for jobs that a machine's RANK prefers to those that it is running.

One job gives way to one, and favoured jobs are first in line for its room. If one also needs what
is free already, that is kept from lesser jobs meanwhile, or they would take it and be evicted too.
"""

from collections import Counter
from typing import NamedTuple

from kuntur.classad import EvaluationLimit, unparse
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import VacateCode
from kuntur.model.slots import Resources, State
from kuntur.model.tickets import Cause, Evidence, Who
from kuntur.protocol.link import Displace
from kuntur.scheduler.attempts import Attempts
from kuntur.scheduler.classes import JobClass
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.matchmaker import Matchmaker
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.roster import Roster, Slot
from kuntur.scheduler.verdicts import judge, rank_of, verdict


class _Plan(NamedTuple):
    slot: Slot
    job_class: JobClass
    keeps_room: bool


class Preemption:
    def __init__(
        self, queue: Queue, roster: Roster, matchmaker: Matchmaker, attempts: Attempts
    ) -> None:
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._attempts = attempts
        self._plans: dict[AttemptId, _Plan] = {}  # a worker forgets them with its link, as we do

    def make_room(self, job_class: JobClass) -> None:
        now = self._queue.now
        planned = self.review()[job_class]
        for slot in self._roster.ranking if planned < job_class.size else ():
            demand, (rank, _), _ = verdict(job_class, slot, now)
            if slot.closed or not isinstance(demand, Demand):
                continue
            favourite = job_class.first()[3]
            for lower, job, attempt in self._ranked_below(slot, rank):
                if planned == job_class.size:
                    return
                if not self._may_start(job_class, slot, demand, planned + 1):
                    break
                its_room = {name: attempt.granted.get(name, 0) for name in slot.free}
                is_enough = self._fits(favourite, slot, its_room)
                if not is_enough:
                    with_free = {name: n + slot.free[name] for name, n in its_room.items()}
                    if slot.kept_for is not None or not self._fits(favourite, slot, with_free):
                        continue
                    slot.kept_for = rank
                planned += 1
                self._plans[job.attempt_id()] = _Plan(slot, job_class, keeps_room=not is_enough)
                order = Displace(job.attempt_id(), _cause(slot, favourite, rank, job, lower))
                self._queue.changes.messages.append((slot.worker, order))

    def review(self) -> Counter[JobClass]:
        """Reprieve the retiring jobs whose room is no longer needed, and count the others."""
        pending: Counter[JobClass] = Counter()
        for attempt, (slot, job_class, keeps_room) in list(self._plans.items()):
            is_present = self._attempts.current(attempt) is not None
            if is_present and slot in self._roster.ranking and pending[job_class] < job_class.size:
                pending[job_class] += 1
                continue
            del self._plans[attempt]
            if is_present:
                self._queue.changes.messages.append((slot.worker, Displace(attempt, None)))
            if keeps_room:
                slot.kept_for = None
                self._matchmaker.room_was_freed()
        return pending

    def _may_start(self, job_class: JobClass, slot: Slot, demand: Demand, count: int) -> bool:
        """No job is evicted for one that a limit or a quota would then keep waiting."""
        each = self._matchmaker.outlook.needs(job_class, slot, demand, self._queue.now)
        needs = {cap: count * amount for cap, amount in each.items()}
        return self._matchmaker.reservations.lacking(job_class, needs) is None

    def _fits(self, job: Job, slot: Slot, room: Resources) -> bool:
        return isinstance(judge(job, slot, room, self._queue.now)[0], Demand)

    def _ranked_below(self, slot: Slot, rank: float) -> list[tuple[float, Job, Attempt]]:
        """The lowest first, and of those, the one that would lose the least work."""
        found = []
        for job, attempt in self._attempts.on(slot.worker.name).items():
            leaving = attempt.stop or attempt.state is State.PREEMPTING
            if attempt.slot == slot.name and not leaving and job.attempt_id() not in self._plans:
                try:
                    found.append((rank_of(slot.ad, job.ad, self._queue.now), job, attempt))
                except EvaluationLimit:
                    found.append((0.0, job, attempt))
        lower = [entry for entry in found if entry[0] < rank]
        return sorted(lower, key=lambda entry: (entry[0], -entry[2].offered_at))


def _cause(slot: Slot, favourite: Job, rank: float, job: Job, lower: float) -> Cause:
    expression = unparse(slot.ad["Rank"], old=True)
    reason = f"The machine's RANK expression '{expression}' prefers job {favourite.id}"
    values = {f"RANK of job {favourite.id}": f"{rank:g}", f"RANK of job {job.id}": f"{lower:g}"}
    code = VacateCode.StartdPreemptingClaimRank
    return Cause(Who.MACHINE, reason, hold_code=code, evidence=Evidence(expression, values))
