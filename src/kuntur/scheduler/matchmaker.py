"""Choose the next job and its slot. There is no cycle: news starts a round, at once.

A round walks the classes in order of priority until the slots are full. A class that finds no
room sits out the rest of the round. One that no slot could take even when empty stays out until
the slots change, or, if the clock is to blame, until the next tick.
"""

from typing import NamedTuple

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.classes import IdleJobs, JobClass, Verdict
from kuntur.scheduler.fit import (
    MATCH_ATTRIBUTES,
    Demand,
    Misfit,
    fit,
    holds_for_any_room,
    too_costly,
)
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.roster import Roster, Slot

_MAX_BACKOFF_SECONDS = 60.0


class Match(NamedTuple):
    job: Job
    slot: Slot
    requested: Resources
    granted: Resources


class Unusable(NamedTuple):
    """The job's expressions run past the limits on evaluation."""

    job: Job
    reason: str


class Matchmaker:
    def __init__(self, idle: IdleJobs, roster: Roster) -> None:
        self._idle = idle
        self._roster = roster
        self._waiting_for_room: list[JobClass] = []
        self._waiting_for_time: list[JobClass] = []
        self._backing_off: dict[JobClass, float] = {}

    def room_was_freed(self) -> None:
        self._idle.has_news = True
        waiting, self._waiting_for_room = self._waiting_for_room, []
        for job_class in waiting:
            self._idle.put_in_line(job_class)

    def slots_changed(self) -> None:
        self._waiting_for_room, self._waiting_for_time = [], []
        self._idle.has_news = True
        for job_class in self._idle.classes.values():
            job_class.verdicts.clear()
            if job_class.entry is None:
                self._idle.put_in_line(job_class)

    def tick(self, steady: float) -> None:
        waiting, self._waiting_for_time = self._waiting_for_time, []
        for job_class in waiting:
            job_class.verdicts.clear()
            self._idle.put_in_line(job_class)
        self._backing_off = {c: at for c, at in self._backing_off.items() if c.size and at > steady}

    def back_off(self, job: Job, steady: float) -> None:
        """A worker disagrees with our view. Offering the same again at once would only spin."""
        if job.job_class is not None:
            pause = min(0.25 * 2.0 ** min(job.refusals, 10), _MAX_BACKOFF_SECONDS)
            self._backing_off[job.job_class] = steady + pause

    def has_work(self) -> bool:
        return self._idle.has_news

    def step(self, now: float) -> Match | Unusable | None:
        """Consider one class. The caller must take a job that is returned out of the idle ones."""
        for kind in (SlotKind.SCHEDULER, SlotKind.LOCAL, SlotKind.PARTITIONABLE):
            if self._roster.with_room[kind] and (job_class := self._idle.take_from_line(kind)):
                return self._place(job_class, kind, now)
        self._idle.has_news = False
        return None

    def obstacle(self, job_class: JobClass, now: float) -> str | None:
        """Why waiting will not help these jobs, if it will not."""
        if not self._roster.workers:
            return None
        if job_class.kind is None:
            universe = job_class.first()[3].ad.get("JobUniverse")
            return f"no machine runs jobs of its universe (JobUniverse is {universe})"
        reason = None
        for slot in self._roster.slots[job_class.kind]:
            answer = self._verdict(job_class, slot, now).answer
            if isinstance(answer, Demand) or answer.passing or answer.too_costly:
                return None
            reason = reason or answer.reason
        return reason

    def _place(self, job_class: JobClass, kind: SlotKind, now: float) -> Match | Unusable | None:
        job = job_class.first()[3]
        if job_class in self._backing_off:
            self._waiting_for_time.append(job_class)
            return None
        best: tuple[float, Match] | None = None
        reads_clock = False
        for slot in self._roster.with_room[kind]:
            answer, rank, reusable = self._verdict(job_class, slot, now)
            if isinstance(answer, Demand) and not reusable:
                answer, rank = _judge(job, slot, slot.free, now)
            if isinstance(answer, Misfit):
                if answer.too_costly:
                    self._idle.put_in_line(job_class)
                    return Unusable(job, answer.reason)
                reads_clock |= answer.passing
            elif (best is None or rank > best[0]) and (granted := answer.grant(slot.free)):
                best = rank, Match(job, slot, answer.requested, granted)
        if best is not None:
            self._idle.put_in_line(job_class)
            return best[1]
        if reads_clock:
            self._waiting_for_time.append(job_class)
        elif self.obstacle(job_class, now) is None:
            self._waiting_for_room.append(job_class)
        return None

    def _verdict(self, job_class: JobClass, slot: Slot, now: float) -> Verdict:
        if slot not in job_class.verdicts:
            job = job_class.first()[3]
            answer, rank = _judge(job, slot, slot.capacity, now)
            reusable = isinstance(answer, Demand) and holds_for_any_room(
                job.ad, slot.ad, slot.capacity
            )
            job_class.verdicts[slot] = Verdict(answer, rank, reusable)
        return job_class.verdicts[slot]


def _judge(job: Job, slot: Slot, free: Resources, now: float) -> tuple[Demand | Misfit, float]:
    """The fit and the job's Rank. A cluster pays for runaway expressions only once."""
    expressions = tuple(
        value for name in MATCH_ATTRIBUTES if isinstance(value := job.ad.get(name), Expr)
    )
    if expressions in job.cluster.costly:
        return too_costly(job.cluster.costly[expressions]), 0.0
    try:
        answer = fit(job.ad, slot.ad, slot.kind, free, now)
        if isinstance(answer, Misfit):
            return answer, 0.0
        return answer, job.ad.real("Rank", 0.0, ClassAd(free, base=slot.ad), now=now)
    except EvaluationLimit as limit:
        job.cluster.costly[expressions] = limit
        return too_costly(limit), 0.0
