"""Choose the next job and its slot. There is no cycle: news starts a round, at once.

A round walks the classes in order of priority until the slots are full. A class that finds no
room sits out the rest of the round. One that no slot could take even when empty stays out until
the slots change, or, if the clock is to blame, until the next tick.
"""

import math
from typing import NamedTuple

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.charges import Charge
from kuntur.scheduler.classes import IdleJobs, JobClass, Ranks, Verdict
from kuntur.scheduler.explain.culprits import narrowed
from kuntur.scheduler.fit import (
    MATCH_ATTRIBUTES,
    Demand,
    Misfit,
    fit,
    holds_for_any_room,
    too_costly,
)
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.roster import LANES, Roster, Slot
from kuntur.scheduler.shares import Shares
from kuntur.scheduler.slot_ads import with_room

_MAX_BACKOFF_SECONDS = 60.0
_UNRANKED = (0.0, 0.0)


class Match(NamedTuple):
    job: Job
    slot: Slot
    requested: Resources
    granted: Resources
    charge: Charge | None = None


class Unusable(NamedTuple):
    """The job's expressions run past the limits on evaluation."""

    job: Job
    reason: str


class Crowded(NamedTuple):
    """The class found no room, but a machine may rank it above a job that it is running."""

    job_class: JobClass


class Matchmaker:
    def __init__(self, idle: IdleJobs, roster: Roster, shares: Shares) -> None:
        self.shares = shares
        self.wants: dict[Slot, Resources] = {}
        self._idle = idle
        self._roster = roster
        self._waiting_for_room: dict[JobClass, None] = {}
        self._waiting_for_time: dict[JobClass, None] = {}
        self._backing_off: dict[JobClass, float] = {}

    def want_for(self, slot: Slot, now: float) -> Resources | None:
        return self.wants.get(slot)

    def room_was_freed(self, worker: object = None) -> None:
        self._idle.has_news = True
        waiting, self._waiting_for_room = self._waiting_for_room, {}
        for job_class in waiting:
            self._idle.put_in_line(job_class)

    def slots_changed(self) -> None:
        self._waiting_for_room, self._waiting_for_time = {}, {}
        self._idle.has_news = True
        for job_class in self._idle.classes.values():
            job_class.verdicts.clear()
            if job_class.entry is None or job_class.favour < math.inf:
                job_class.favour = math.inf
                self._idle.put_in_line(job_class)

    def tick(self, steady: float) -> None:
        waiting, self._waiting_for_time = self._waiting_for_time, {}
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

    def step(self, now: float) -> Match | Unusable | Crowded | None:
        """Consider one class. The caller must take a job that is returned out of the idle ones."""
        for lane in LANES:
            ranked = lane.is_vanilla and bool(self._roster.ranking)  # then room can be made
            has_hope = ranked or self._roster.with_room[lane]
            if not has_hope or (job_class := self._idle.take_from_line(lane)) is None:
                continue
            if ranked and job_class.favour == math.inf:
                verdicts = (self.verdict(job_class, slot, now) for slot in self._roster.ranking)
                job_class.favour = max(verdict.rank[0] for verdict in verdicts)
                self._idle.put_in_line(job_class)
                return None
            may_displace = ranked and job_class not in self._backing_off
            return self._place(job_class, lane, now) or (
                Crowded(job_class) if may_displace else None
            )
        self._idle.has_news = False
        return None

    def delays(self, job_class: JobClass, now: float) -> list[str]:
        """Why slots that these jobs would fit take none for now."""
        return [
            slot.closed.reason
            for slot in (self._roster.slots[job_class.kind] if job_class.kind else ())
            if slot.closed and isinstance(self.verdict(job_class, slot, now).answer, Demand)
        ]

    def obstacle(self, job_class: JobClass, now: float) -> str | None:
        """Why waiting will not help these jobs, if it will not."""
        if not self._roster.workers:
            return None
        if job_class.kind is None:
            universe = job_class.first()[3].ad.get("JobUniverse")
            return f"no machine runs jobs of its universe (JobUniverse is {universe})"
        reason = None
        for slot in self._roster.slots[job_class.kind]:
            answer = self.verdict(job_class, slot, now).answer
            if isinstance(answer, Demand) or answer.passing or answer.too_costly:
                return None
            reason = reason or answer.reason
        return reason

    def describe_obstacle(self, job_class: JobClass, now: float) -> str | None:
        """The same, naming only the part of the clause that is to blame, which costs more."""
        reason = self.obstacle(job_class, now)
        if reason is None or job_class.kind is None:
            return reason
        slot, job = next(iter(self._roster.slots[job_class.kind])), job_class.first()[3]
        misfit = self.verdict(job_class, slot, now).answer
        assert isinstance(misfit, Misfit)
        try:
            return narrowed(misfit, job.ad, with_room(slot.ad, slot.capacity), now).reason
        except EvaluationLimit:
            return reason

    def _place(self, job_class: JobClass, kind: SlotKind, now: float) -> Match | Unusable | None:
        job = job_class.first()[3]
        if job_class in self._backing_off:
            self._waiting_for_time[job_class] = None
            return None
        best: tuple[Ranks, Match] | None = None
        reads_clock = False
        for slot in self._roster.with_room[kind]:
            answer, rank, reusable = self.verdict(job_class, slot, now)
            if isinstance(answer, Demand) and not reusable:
                answer, rank = judge(job, slot, slot.free, now)
            if isinstance(answer, Misfit):
                if answer.too_costly:
                    self._idle.put_in_line(job_class)
                    return Unusable(job, answer.reason)
                reads_clock |= answer.passing
            elif slot.kept_for is not None and rank[0] < slot.kept_for:
                continue
            elif (best is None or rank > best[0]) and (granted := answer.grant(slot.free)):
                best = rank, Match(job, slot, answer.requested, granted)
        if best is not None:
            self._idle.put_in_line(job_class)
            return best[1]
        if reads_clock:
            self._waiting_for_time[job_class] = None
        if self.obstacle(job_class, now) is None:
            self._waiting_for_room[job_class] = None
        return None

    def verdict(self, job_class: JobClass, slot: Slot, now: float) -> Verdict:
        """How the class fits the slot when that is empty."""
        if slot not in job_class.verdicts:
            job = job_class.first()[3]
            answer, rank = judge(job, slot, slot.capacity, now)
            reusable = isinstance(answer, Demand) and holds_for_any_room(
                job.ad, slot.ad, slot.capacity, answer
            )
            job_class.verdicts[slot] = Verdict(answer, rank, reusable)
        return job_class.verdicts[slot]


def judge(job: Job, slot: Slot, free: Resources, now: float) -> tuple[Demand | Misfit, Ranks]:
    """The fit and both Ranks. A cluster pays for runaway expressions only once."""
    expressions = tuple(
        value for name in MATCH_ATTRIBUTES if isinstance(value := job.ad.get(name), Expr)
    )
    if expressions in job.cluster.costly:
        return too_costly(job.cluster.costly[expressions]), _UNRANKED
    try:
        answer = fit(job.ad, slot.ad, slot.kind, free, now)
        if isinstance(answer, Misfit):
            return answer, _UNRANKED
        view = with_room(slot.ad, free)
        return answer, (rank_of(view, job.ad, now), rank_of(job.ad, view, now))
    except EvaluationLimit as limit:
        job.cluster.costly[expressions] = limit
        return too_costly(limit), _UNRANKED


def rank_of(my: ClassAd, target: ClassAd, now: float) -> float:
    rank = my.real("Rank", 0.0, target, now=now)
    return rank if math.isfinite(rank) else 0.0
