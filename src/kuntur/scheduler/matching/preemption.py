"""Make room for jobs that a machine's RANK prefers to those that it is running.

One job gives way to one, and favoured jobs are first in line for its room. If one also needs what
is free already, that is kept from lesser jobs meanwhile, or they would take it and be evicted too.
A gang displaces as many as it needs, or none. A node that is displaced takes its gang with it, so
of jobs that rank alike, nodes go last, and the room of that gang's other nodes is used first.
"""

from collections import Counter
from typing import NamedTuple

from kuntur.classad import EvaluationLimit, unparse
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import VacateCode
from kuntur.model.slots import Resources, State
from kuntur.model.tickets import Cause, Evidence, Who
from kuntur.protocol.link import Displace
from kuntur.scheduler.attempts.attempts import Attempts
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.gangs.gang import Stage
from kuntur.scheduler.gangs.placing.displacing import plan_displacement
from kuntur.scheduler.jobs import Attempt, Cluster, Job
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.matching.verdicts import judge, rank_of, verdict
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workers.roster import Roster, Slot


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
        planned = self.review()[job_class]
        if job_class.parts:
            if not planned:
                self._make_room_for_gang(job_class)
            return
        doomed = dict.fromkeys(each.cluster for each in self._plans if each.node is not None)
        for cluster in filter(None, map(self._queue.clusters.get, doomed)):
            planned += self._seats_left_by(cluster, job_class)
        for spares_gangs in (True, False) if self._matchmaker.shares.nodes else (True,):
            planned = self._displace(job_class, planned, spares_gangs=spares_gangs)

    def _displace(self, job_class: JobClass, planned: int, *, spares_gangs: bool) -> int:
        """Returns for how many of the class's jobs there will be room then."""
        now = self._queue.now
        for slot in self._roster.ranking if planned < job_class.size else ():
            demand, (rank, _), _ = verdict(job_class, slot, now)
            if slot.closed or not isinstance(demand, Demand):
                continue
            if any(e.rooms for e in self._matchmaker.reservations.binding(job_class, slot, rank)):
                continue  # the room would go to that gang
            favourite = job_class.first()[3]
            for lower, job, attempt in self._ranked_below(slot, rank):
                if planned >= job_class.size:
                    return planned
                if job.node is not None and (spares_gangs or self._is_doomed(job)):
                    continue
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
                planned += self._seats_left_by(job.cluster, job_class)
        return planned

    def review(self) -> Counter[JobClass]:
        """Reprieve the retiring jobs whose room is no longer needed, and count the others."""
        pending: Counter[JobClass] = Counter()
        for attempt, (slot, job_class, keeps_room) in list(self._plans.items()):
            is_present = self._attempts.current(attempt) is not None
            is_needed = pending[job_class] < job_class.size
            if job_class.parts:
                held = self._matchmaker.reserving.held_by(job_class)
                is_needed = bool(job_class.size and held and held.displaces)
            if is_present and slot in self._roster.ranking and is_needed:
                pending[job_class] += 1
                continue
            del self._plans[attempt]
            if is_present:
                self._queue.changes.messages.append((slot.worker, Displace(attempt, None)))
            if keeps_room:
                slot.kept_for = None
                self._matchmaker.room_was_freed()
        for job_class, held in self._matchmaker.reservations.of_class.items():
            held.displaces = held.displaces and job_class in pending
        return pending

    def _make_room_for_gang(self, job_class: JobClass) -> None:
        matchmaker, favourite = self._matchmaker, job_class.first()[3]
        victims = plan_displacement(
            matchmaker, job_class, self._ranked_below, self._leaving, self._queue.now
        )
        for slot, job, lower, rank in victims:
            matchmaker.reservations.of_class[job_class].displaces = True
            self._plans[job.attempt_id()] = _Plan(slot, job_class, keeps_room=False)
            order = Displace(job.attempt_id(), _cause(slot, favourite, rank, job, lower))
            self._queue.changes.messages.append((slot.worker, order))

    def _seats_left_by(self, cluster: Cluster, job_class: JobClass) -> int:
        """How many more of these jobs fit where the other nodes of a displaced gang are."""
        count, favourite = 0, job_class.first()[3]
        for node in cluster.gang.nodes if cluster.gang else ():
            attempt = node.attempt
            if attempt is None or node.attempt_id() in self._plans:
                continue
            worker = self._roster.workers.get(attempt.worker)
            if slot := worker.slots.get(attempt.slot) if worker else None:
                room = {name: attempt.granted.get(name, 0) for name in slot.free}
                count += not slot.closed and self._fits(favourite, slot, room)
        return count

    def _is_doomed(self, job: Job) -> bool:
        """Is it a node of a gang that is ending, or of which another has been displaced?"""
        if (gang := job.cluster.gang) is None:
            return False
        return gang.stage is Stage.ENDING or any(e.cluster == job.cluster.id for e in self._plans)

    def _is_leaving(self, job: Job, attempt: Attempt) -> bool:
        is_told = attempt.stop is not None or job.attempt_id() in self._plans
        return is_told or attempt.state is State.PREEMPTING or self._is_doomed(job)

    def _leaving(self, slot: Slot) -> list[Attempt]:
        """Those whose room is promised to no other job."""
        return [
            attempt
            for job, attempt in self._attempts.on(slot.worker.name).items()
            if attempt.slot == slot.name and job.attempt_id() not in self._plans
            if self._is_leaving(job, attempt)
        ]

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
            if attempt.slot == slot.name and not self._is_leaving(job, attempt):
                try:
                    found.append((rank_of(slot.ad, job.ad, self._queue.now), job, attempt))
                except EvaluationLimit:
                    found.append((0.0, job, attempt))
        lower = [entry for entry in found if entry[0] < rank]
        return sorted(lower, key=lambda e: (e[0], e[1].node is not None, -e[2].offered_at))


def _cause(slot: Slot, favourite: Job, rank: float, job: Job, lower: float) -> Cause:
    expression = unparse(slot.ad["Rank"], old=True)
    reason = f"The machine's RANK expression '{expression}' prefers job {favourite.id}"
    values = {f"RANK of job {favourite.id}": f"{rank:g}", f"RANK of job {job.id}": f"{lower:g}"}
    code = VacateCode.StartdPreemptingClaimRank
    return Cause(Who.MACHINE, reason, hold_code=code, evidence=Evidence(expression, values))
