"""Machines that are not there, but can be sent for: would one run these jobs, and how many?"""

import math
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kuntur.classad import ClassAd, EvaluationLimit, parse
from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.protocol.link import SlotAdvert
from kuntur.scheduler.fit import Demand, fit, misfits
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.vacancies import least_of
from kuntur.scheduler.references import reads
from kuntur.scheduler.workers.roster import Slot, Worker

_TRUSTED_SECONDS = 10  # a verdict may read the clock


class Chance(NamedTuple):
    """`share` is how much of a machine each job takes. It is 0 if that would turn the job away."""

    share: float
    reason: str = ""
    is_doubtful: bool = False  # it asks for something that only a real one can tell


class Prospect:
    """`advert` is a real one's; or until one has been seen, a sketch of what is sure."""

    def __init__(self, name: str, advert: SlotAdvert, lifespan: int, *, is_sketch: bool) -> None:
        self.name = name
        self.news: list[str] = []  # how those that were sent for are getting on, in sentences
        self.is_failing = False
        self.slot = Slot(Worker(name, ""), advert)
        self.slot.ad["PilotEndsAt"] = parse(f"time() + {lifespan}")
        self._is_sketch = is_sketch
        self._chances: WeakKeyDictionary[JobClass, tuple[float, Chance]] = WeakKeyDictionary()

    def chance(self, job_class: JobClass, now: float) -> Chance:
        judged_at, chance = self._chances.get(job_class, (-math.inf, None))
        if chance is None or abs(now - judged_at) > _TRUSTED_SECONDS:
            chance = self._judge(job_class, now)
            self._chances[job_class] = now, chance
        return chance

    def may_run(self, job: ClassAd, now: float) -> bool:
        return self._objection(job, now)[0] is None

    def _judge(self, job_class: JobClass, now: float) -> Chance:
        if job_class.kind is not SlotKind.PARTITIONABLE:
            return Chance(0, "it runs on the server's machine")
        job, slot = job_class.first()[3], self.slot
        objection, demand = self._objection(job.ad, now)
        if objection is not None:
            return Chance(0, objection)
        cores, memory = least_of(job_class, now)
        needs = demand.rounded if demand else {"Cpus": cores, "Memory": memory}
        nodes = job.cluster.gang.size if job.cluster.gang else 1
        return Chance(nodes / _room_for(needs, slot.capacity), is_doubtful=demand is None)

    def _objection(self, job: ClassAd, now: float) -> tuple[str | None, Demand | None]:
        slot = self.slot
        try:
            answer = fit(job, slot.ad, slot.kind, slot.capacity, now)
            if isinstance(answer, Demand):
                return None, answer
            if not self._is_sketch:
                return answer.reason, None
            known = {name.lower() for name in (*slot.ad, *slot.capacity)}
            for each in misfits(job, slot.ad, slot.kind, slot.capacity, now):
                clauses = [each.clause] if each.clause and each.side == "job" else []
                if reads(job, slot.ad, exprs=clauses).target <= known:
                    return each.reason, None
        except EvaluationLimit as limit:
            return limit.cause, None
        return None, None


def welcoming(prospects: Iterable[Prospect], job_class: JobClass, now: float) -> list[Prospect]:
    return [each for each in prospects if each.chance(job_class, now).share]


def _room_for(needs: Resources, capacity: Resources) -> int:
    """How many such jobs one machine holds."""
    has = amounts(capacity)
    return max(min(has.get(name, 0) // n for name, n in amounts(needs).items() if n > 0), 1)
