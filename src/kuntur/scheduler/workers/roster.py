"""The server's view of its workers' slots. It is only a view: a worker may refuse any offer."""

import itertools
import sys
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from kuntur.classad import ClassAd, EvaluationLimit, Expr, unparse
from kuntur.model.jobs import VacateCode
from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.model.tickets import Cause
from kuntur.protocol import link
from kuntur.protocol.link import SlotAdvert
from kuntur.scheduler.booking import Booking
from kuntur.scheduler.slot_ads import christen, shift_dates, slot_id, with_room
from kuntur.scheduler.workers.vetting import sound_cause

LANES = (SlotKind.SCHEDULER, SlotKind.LOCAL, SlotKind.PARTITIONABLE)
"""Jobs line up for one of these. Static slots serve the same line as partitionable ones."""

_TIMES_LENT = 2  # so that a worker has jobs in hand while the server commits
_MOST_LOSSES = 200  # of races for one worker, in a second
_MOST_TRAITS = 256

Trait = tuple[tuple[str, ...], tuple[str, ...]]
"""Some of a slot's attributes while it is empty: their names, and their values as text."""


class Origin(NamedTuple):
    """What the server itself knows of a new link."""

    number: int  # rises in the order in which links were opened
    address: str | None  # None: it came through the Unix socket
    transfer_pass: str = ""


class Slot:
    """Made anew for each advertisement, so whatever is cached for one stays true."""

    def __init__(self, worker: "Worker", advert: SlotAdvert, skew: int = 0) -> None:
        self.worker = worker
        self.kind = advert.kind
        self.lane = SlotKind.PARTITIONABLE if self.kind.is_vanilla else self.kind
        self.ad = ClassAd.from_wire(advert.ad)
        self.name = christen(self.ad, slot_id(advert.name), worker.name, worker.address)
        shift_dates(self.ad, skew)
        self.capacity = advert.capacity
        self.free = dict(advert.capacity)  # less the next two
        self.foreign: Resources = {}  # what other servers' jobs hold
        self.withheld: Resources = {}  # what the worker keeps for another server
        self.kept_for: float | None = None  # the least Rank that may have what is free
        self._closed = advert.closed and sound_cause(advert.closed)
        self._scarce = "Cpus" if self.kind.is_vanilla else "Jobs"  # every job takes some of it
        self.weighs_cores = str(self.ad.get("SlotWeight", "Cpus")).lower() == "cpus"
        self._values: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._has_any: dict[frozenset[Trait], bool] = {}

    @cached_property
    def form(self) -> str:
        """Alike for slots on which an expression would read the same attributes."""
        parts = (
            f"{name}={unparse(value)}" if type(value) in (Expr, list, ClassAd) else name
            for name, value in self.ad.items()
        )
        return sys.intern("\n".join([*parts, "", *self.capacity]))

    def values_of(self, names: tuple[str, ...]) -> tuple[str, ...]:
        if (values := self._values.get(names)) is None:
            if len(self._values) > _MOST_TRAITS:
                self._values.clear()
            empty = with_room(self.ad, self.capacity)
            values = self._values[names] = tuple(repr(empty.get(name)) for name in names)
        return values

    def has_any(self, traits: frozenset[Trait]) -> bool:
        if (found := self._has_any.get(traits)) is None:
            if len(self._has_any) > _MOST_TRAITS:
                self._has_any.clear()
            found = self._has_any[traits] = any(self.values_of(n) == v for n, v in traits)
        return found

    @property
    def closed(self) -> Cause | None:
        """Why it takes no jobs for now: its state, or that its worker is set aside."""
        return self._closed or self.worker.set_aside

    def has_room(self) -> bool:
        worker = self.worker
        is_open = not (self._closed or worker.set_aside or worker.is_paused)
        return is_open and self.free[self._scarce] > 0

    def job_attributes_read(self) -> Iterator[str]:
        for name in amounts(self.capacity):
            yield from (f"request{name.lower()}", f"require{name.lower()}")
        for stored in self.ad.values():
            if isinstance(stored, Expr):
                yield from stored.references.target
                yield from (name for name in stored.references.bare if name not in self.ad)

    def is_costly_for(self, job: ClassAd, now: float) -> bool:
        """Do the slot's own expressions pass the limits, even without any of the job's?"""
        plain = ClassAd({name: v for name, v in job.items() if not isinstance(v, Expr)})
        try:
            for name, stored in self.ad.items():
                if isinstance(stored, Expr):
                    self.ad.evaluate(name, plain, now=now)
        except EvaluationLimit:
            return True
        return False


class Worker:
    """One link to a worker. Connecting again makes a new one, so nothing stale reaches it."""

    def __init__(self, name: str, address: str, *, is_local: bool = True, boot: str = "") -> None:
        self.name = name
        self.address = address
        self.is_local = is_local
        self.boot = boot
        self.slots: dict[str, Slot] = {}
        self.shared_clusters: set[int] = set()
        self.set_aside: Cause | None = None
        self.booking = Booking()
        self.is_overdrawn = False
        self.first_serial = 0  # of what the server has said on this link
        self.advertised = 0  # the serial of its latest advertisement
        self.silent_ticks = 0
        self.renews_in = link.SLOWEST_RENEWAL
        self.occupied = link.Occupied(0, {}, {})
        self.occupied_at = 0  # the server's serial, when that last changed
        self.booked_for_others: list[tuple[str, Resources]] = []
        self.is_paused = False  # it gets no offer until the next tick
        self.brief: dict[str, Resources] = {}  # by slot, what its brief attempts hold

    def count_brief(self, slot_name: str, granted: Resources, sign: int) -> None:
        held = self.brief.setdefault(slot_name, {})
        for name, amount in granted.items():
            held[name] = held.get(name, 0) + sign * amount
        if not held["Cpus"]:
            del self.brief[slot_name]

    def is_leaving(self) -> bool:
        causes = (slot.closed for slot in self.slots.values())
        return any(cause and cause.hold_code == VacateCode.StartdShutdown for cause in causes)


class Awaited(NamedTuple):
    """A worker that may be back at any moment."""

    until: float  # on the steady clock; and for as long as it has attempts
    slots: list[Slot] | None  # None: only an earlier server has seen them


class Roster:
    def __init__(self, epoch: int = 0) -> None:
        self.workers: dict[str, Worker] = {}
        self.awaited: dict[str, Awaited] = {}
        # Dicts as ordered sets, so that a seed decides a simulation's every step.
        self.slots: dict[SlotKind, dict[Slot, None]] = {lane: {} for lane in LANES}
        self.with_room: dict[SlotKind, dict[Slot, None]] = {lane: {} for lane in LANES}
        self.ranking: dict[Slot, None] = {}  # the slots that prefer some jobs to others
        self.shared: dict[Slot, None] = {}  # those of which another server has some
        self.stirred: dict[Worker, None] = {}  # shared ones, of which we may want something else
        self.slots_gone = 0  # since the matchmaker last forgot such
        self._losses: Counter[Worker] = Counter()
        self._serials = itertools.count((epoch % 2**21 << 40) + 1)

    def next_serial(self) -> int:
        return next(self._serials)

    def is_linked(self, worker: Worker) -> bool:
        return self.workers.get(worker.name) is worker

    def set_slots(self, worker: Worker, adverts: Iterable[SlotAdvert], skew: int = 0) -> None:
        slots = {slot.name: slot for slot in (Slot(worker, advert, skew) for advert in adverts)}
        for slot in worker.slots.values():
            del self.slots[slot.lane][slot]
            for chosen in (self.with_room[slot.lane], self.ranking, self.shared):
                chosen.pop(slot, None)
        self.slots_gone += len(worker.slots)
        worker.slots = slots
        for slot in slots.values():
            self.slots[slot.lane][slot] = None
            if slot.kind.is_vanilla and isinstance(slot.ad.get("Rank"), Expr):
                self.ranking[slot] = None
        worker.booking.configure({name: (slot.kind, slot.capacity) for name, slot in slots.items()})
        self._book_others(worker)

    def set_occupied(self, worker: Worker, news: link.Occupied) -> None:
        worker.occupied, worker.occupied_at = news, self.next_serial()
        self._book_others(worker)
        self.stirred[worker] = None

    def lost_race(self, worker: Worker, offered_at: int) -> None:
        """With no news since the offer of that serial, making it again at once would only spin."""
        self._losses[worker] += 1
        if worker.occupied_at < offered_at or self._losses[worker] > _MOST_LOSSES:
            worker.is_paused = True
            self._recount(worker, None)

    def reopen(self) -> list[Worker]:
        """To be called at each tick. Returns the workers that were paused."""
        paused = [worker for worker in self._losses if worker.is_paused]
        self._losses.clear()
        for worker in paused:
            worker.is_paused = False
            self._recount(worker, None)
        return paused

    def set_aside(self, worker: Worker, cause: Cause | None) -> None:
        worker.set_aside = cause
        for slot in worker.slots.values():
            self._note_room(slot)

    def take(self, worker_name: str, slot_name: str, granted: Resources) -> None:
        if worker := self.workers.get(worker_name):
            worker.booking.take(slot_name, granted)
            self._recount(worker, slot_name)

    def give_back(self, worker_name: str, slot_name: str, granted: Resources) -> None:
        if worker := self.workers.get(worker_name):
            worker.booking.give_back(slot_name, granted)
            self._recount(worker, slot_name)

    def forget_brief(self, worker: Worker) -> None:
        worker.brief = {}
        self._recount(worker, None)

    def _book_others(self, worker: Worker) -> None:
        for name, room in worker.booked_for_others:
            worker.booking.give_back(name, room)
        worker.booked_for_others = []
        held, kept = worker.occupied.held, worker.occupied.kept
        known = {name for slot in worker.slots.values() for name in slot.capacity}
        for key, room in (*held.items(), *kept.items()):
            name = f"{key}@{worker.name}"  # which a new layout may have done away with
            booked = name if name in worker.slots else "", _only(room, known)
            worker.booked_for_others.append(booked)
            worker.booking.take(*booked)
        for name, slot in worker.slots.items():
            slot.foreign = _only(held.get(slot_id(name), {}), slot.capacity)
            slot.withheld = _only(kept.get(slot_id(name), {}), slot.capacity)
            if slot.foreign or slot.withheld:
                self.shared[slot] = None
            else:
                self.shared.pop(slot, None)
        self._recount(worker, None)

    def _recount(self, worker: Worker, slot_name: str | None) -> None:
        """Just the one slot, unless it is None or jobs of an earlier layout are in the way."""
        slots: Iterable[Slot]
        if slot_name in worker.slots and not worker.is_overdrawn:
            slots = (worker.slots[slot_name],)
        else:
            slots, worker.is_overdrawn = worker.slots.values(), worker.booking.is_overdrawn()
        for slot in slots:
            free = slot.free = worker.booking.free(slot.name)
            for name, held in worker.brief[slot.name].items() if slot.name in worker.brief else ():
                if name in free:  # of all that they hold or wait for, only what exists is lent
                    free[name] += max(min(held, _TIMES_LENT * (free[name] + held)), 0)
            self._note_room(slot)
        if worker.occupied_at:
            self.stirred[worker] = None

    def _note_room(self, slot: Slot) -> None:
        if slot.has_room():
            self.with_room[slot.lane][slot] = None
        else:
            self.with_room[slot.lane].pop(slot, None)


def _only(room: Resources, names: Container[str]) -> Resources:
    return {name: amount for name, amount in room.items() if name in names}
