"""Where room has appeared, and when, so that a class that found none looks only there next time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kuntur.classad import Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.matching.classes import IdleJobs, JobClass
from kuntur.scheduler.references import reads
from kuntur.scheduler.workers.roster import Roster, Slot, Worker

_FEW_SLOTS = 16


class Vacancy(NamedTuple):
    number: int
    free: Resources  # at that moment
    was_freed: bool  # or else the slot is new


class Vacancies:
    def __init__(self, idle: IdleJobs, roster: Roster) -> None:
        self.latest: dict[Slot, Vacancy] = {}  # the oldest first
        self.fresh: dict[Slot, int] = {}  # with their vacancies' numbers; see `recall`
        self.swept_at = 0  # the count when no slot was fresh
        self._idle = idle
        self._with_room = roster.with_room
        self._vanilla = roster.with_room[SlotKind.PARTITIONABLE]
        self._anywhere_at = 0

    def note(self, worker: Worker, *, was_freed: bool = True) -> None:
        if not self.fresh:
            self.note_sweep()
        number = self._idle.vacancies = self._idle.vacancies + 1
        present = self._vanilla
        for slot in worker.slots.values():
            self.latest.pop(slot, None)
            if slot in present:
                self.latest[slot] = Vacancy(number, slot.free, was_freed)
                if self._idle.shelves.spots:
                    self.fresh[slot] = number
        if len(self.latest) > 2 * len(present) + _FEW_SLOTS:
            self.latest = {slot: each for slot, each in self.latest.items() if slot in present}

    def note_anywhere(self) -> None:
        """The caller must bring back every shelved class."""
        self._idle.vacancies += 1
        self._anywhere_at = self._idle.vacancies
        self.fresh.clear()

    def note_sweep(self) -> None:
        self.swept_at = self._idle.vacancies

    def is_too_full(self, slot: Slot, job_class: JobClass, cores: int, memory: int) -> bool:
        """Given that less is free, can it be passed over unjudged? Not if room appeared there.

        For then the class might reserve it.
        """
        vacancy, capacity = self.latest.get(slot), slot.capacity
        is_news = vacancy and vacancy.was_freed and vacancy.number > job_class.waiting_since
        return not is_news and cores <= capacity["Cpus"] and memory <= capacity["Memory"]

    def worth_trying(self, job_class: JobClass, lane: SlotKind) -> Iterable[Slot]:
        since = job_class.found_no_room_at
        if since is None or since < self._anywhere_at or lane is not SlotKind.PARTITIONABLE:
            return self._with_room[lane]
        return self._since(since)

    def put_last(self, passed: list[Slot]) -> None:
        """In a large pool, slots with room that nobody can use would pile up at the front."""
        for slot in passed if len(passed) > _FEW_SLOTS else ():
            self._vanilla[slot] = self._vanilla.pop(slot)

    def _since(self, count: int) -> Iterator[Slot]:
        for slot, vacancy in reversed(self.latest.items()):
            if vacancy.number <= count:
                return
            if slot in self._vanilla:
                yield slot


def least_of(job_class: JobClass, now: float) -> tuple[int, int]:
    """The cores and memory that the class needs on any slot."""
    if job_class.least is None:
        job, least = job_class.first()[3], []
        for name in ("RequestCpus", "RequestMemory"):
            varies = isinstance(job.ad.get(name), Expr) and reads(job.ad, names=[name]).may_vary()
            least.append(1 if varies else max(job.integer(name, 1, now), 1))
        job_class.least = least[0], least[1]
    return job_class.least
