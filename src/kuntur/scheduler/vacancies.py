"""Where room has appeared, and when, so that a class that found none looks only there next time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kuntur.classad import Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.classes import IdleJobs, JobClass
from kuntur.scheduler.references import reads
from kuntur.scheduler.roster import Roster, Slot, Worker

_MISSES_BEFORE_RECOUNT = 32


class Vacancy(NamedTuple):
    number: int
    free: Resources  # at that moment


class Vacancies:
    def __init__(self, idle: IdleJobs, roster: Roster) -> None:
        self.latest: dict[Slot, Vacancy] = {}  # the oldest first
        self._promising: dict[Slot, None] = {}
        self._idle = idle
        self._with_room = roster.with_room
        self._anywhere_at = 0
        self._least: dict[int, int] = {}  # by cores, the least memory of a class that found no room
        self._misses = 0

    def note(self, worker: Worker) -> None:
        self._idle.vacancies += 1
        for slot in worker.slots.values():
            self.latest.pop(slot, None)
            if slot.kind.is_vanilla and slot.has_room():
                self.latest[slot] = Vacancy(self._idle.vacancies, slot.free)
                self._promising[slot] = None

    def note_anywhere(self) -> None:
        self._idle.vacancies += 1
        self._anywhere_at, self._promising = self._idle.vacancies, {}
        self._least = {}
        present = self._with_room[SlotKind.PARTITIONABLE]
        self.latest = {slot: each for slot, each in self.latest.items() if slot in present}

    def found_none(self, job_class: JobClass, now: float) -> None:
        job_class.found_no_room_at = self._idle.vacancies
        self._misses += 1
        self._note_needs(job_class, now)

    def note_sweep(self, waiting: Iterable[JobClass], now: float) -> None:
        """Every class has been tried, and these found no room."""
        self._promising.clear()
        if self._misses >= _MISSES_BEFORE_RECOUNT:  # so the needs of those that left are forgotten
            self._least, self._misses = {}, 0
            for job_class in waiting:
                if job_class.size:
                    self._note_needs(job_class, now)

    def is_too_full(self, slot: Slot, job_class: JobClass, now: float) -> bool:
        """Can it be passed over unjudged? Not if room appeared there, which it might reserve."""
        cores, memory = least_of(job_class, now)
        free, capacity = slot.free, slot.capacity
        if cores <= free["Cpus"] and memory <= free["Memory"]:
            return False
        vacancy = self.latest.get(slot)
        is_news = vacancy is not None and vacancy.number > job_class.waiting_since
        return not is_news and cores <= capacity["Cpus"] and memory <= capacity["Memory"]

    def worth_trying(self, job_class: JobClass, lane: SlotKind) -> Iterable[Slot]:
        since = job_class.found_no_room_at
        if since is None or since < self._anywhere_at or lane is not SlotKind.PARTITIONABLE:
            return self._with_room[lane]
        return self._since(since)

    def could_take_any(self) -> bool:
        """Is there room for even the smallest of the classes that have found none before?"""
        while self._promising:
            slot = next(reversed(self._promising))
            cores, memory = slot.free["Cpus"], slot.free["Memory"]
            if any(c <= cores and m <= memory for c, m in self._least.items()) and slot.has_room():
                return True
            del self._promising[slot]
        return False

    def _note_needs(self, job_class: JobClass, now: float) -> None:
        cores, memory = least_of(job_class, now)
        self._least[cores] = min(memory, self._least.get(cores, memory))

    def _since(self, count: int) -> Iterator[Slot]:
        present = self._with_room[SlotKind.PARTITIONABLE]
        for slot, vacancy in reversed(self.latest.items()):
            if vacancy.number <= count:
                return
            if slot in present:
                yield slot


def least_of(job_class: JobClass, now: float) -> tuple[int, int]:
    """The cores and memory that the class needs on any slot."""
    if job_class.least is None:
        job, least = job_class.first()[3], []
        for name in ("RequestCpus", "RequestMemory"):
            varies = False
            if isinstance(job.ad.get(name), Expr):
                found = reads(job.ad, names=[name])
                varies = bool(found.target) or found.volatile or found.dynamic
            least.append(1 if varies else max(job.integer(name, 1, now), 1))
        job_class.least = least[0], least[1]
    return job_class.least
