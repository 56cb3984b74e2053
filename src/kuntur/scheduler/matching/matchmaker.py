"""Choose the next job and its slot. There is no cycle: news starts a round, at once.

A round takes the first class of the submitter whose turn it is, again and again, until the slots
are full. A class that finds no room is shelved until some appears that it should have, and one that
is short of a cap sits out until some of that is given back. If the clock is to blame, it is tried
at the next tick. Gangs are not shelved, nor is any class while a machine has a RANK, for which
room may be made: those are tried whenever room appears.
"""

import math
from collections.abc import Container
from typing import NamedTuple

from msgspec.structs import replace

from kuntur.classad import Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.fit import Demand, Misfit
from kuntur.scheduler.gangs.placing.finding import Placing
from kuntur.scheduler.gangs.placing.packing import Packing
from kuntur.scheduler.gangs.placing.reserving import Reserving, Wish
from kuntur.scheduler.gangs.placing.roles import Cast, cast_of
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.matching.classes import IdleJobs, JobClass, Ranks
from kuntur.scheduler.matching.line import Entry
from kuntur.scheduler.matching.outlook import Outlook
from kuntur.scheduler.matching.passing import Missed, Passing
from kuntur.scheduler.matching.recall import Recall
from kuntur.scheduler.matching.reservations import Reservation, Reservations, room_of
from kuntur.scheduler.matching.vacancies import Vacancies, least_of
from kuntur.scheduler.matching.verdicts import judge, least_price, price, verdict
from kuntur.scheduler.sharing.charges import Cap, Charge, Needs
from kuntur.scheduler.sharing.shares import Shares, Tenancy, Turn
from kuntur.scheduler.workers.roster import LANES, Roster, Slot, Worker

_MAX_BACKOFF_SECONDS = 60.0
_FEW_SLOTS = 16


class Match(NamedTuple):
    job: Job
    slot: Slot
    requested: Resources
    granted: Resources
    charge: Charge
    order: int = 0  # a gang's offers must go out in this order, for each to get what is meant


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
        self.outlook = Outlook(roster, shares)
        self.reservations = Reservations(roster, shares, self._released, self.room_was_freed)
        self._idle = idle
        self.roster = roster
        self._now = 0.0
        self._vacancies = Vacancies(idle, roster)
        self._passing = Passing(shares, self._vacancies, self.reservations)
        self._recall = Recall(idle, shares, self._vacancies, self.reservations, self._passing)
        self.placing = Placing(roster, self._vacancies, self.reservations)
        self.reserving = Reserving(roster, shares, self.reservations, self.placing)
        self._waiting_for_room: dict[JobClass, None] = {}
        self._waiting_for_time: dict[JobClass, None] = {}
        self._waiting_for_cap: dict[Cap, dict[JobClass, None]] = {}
        self._backing_off: dict[JobClass, float] = {}
        self._out_of_favour: dict[JobClass, float] = {}  # with the favour that each had
        self._was_ranked = False
        self._in_order: tuple[int, list[JobClass]] | None = None
        shares.on_change, shares.on_discharge = self.slots_changed, self._departed

    def room_was_freed(self, worker: Worker | None = None) -> None:
        """On that worker, or anywhere."""
        self._idle.has_news = True
        if worker is None:
            self._vacancies.note_anywhere()
            for job_class in list(self._idle.shelves.spots):
                self._idle.put_in_line(job_class)
        else:
            self._vacancies.note(worker)
            for slot in worker.slots.values():
                self._passing.forget_slot(slot)
        if not (self._waiting_for_room or self._out_of_favour):
            return
        waiting, self._waiting_for_room = self._waiting_for_room, {}
        restored, self._out_of_favour = self._out_of_favour, {}
        for job_class, favour in restored.items():
            job_class.favour = favour
        for job_class in waiting | restored if restored else waiting:
            self._idle.put_in_line(job_class)

    def slots_changed(self) -> None:
        """In any way, or the rules have."""
        self._vacancies.note_anywhere()
        self._passing.forget_all()
        self._line_up_again(but=())
        self.reservations.review(self._now)

    def advertised(self, worker: Worker) -> None:
        """That worker's slots are new, or gone."""
        is_ranked = bool(self.roster.ranking)
        was_ranked, self._was_ranked = self._was_ranked, is_ranked
        if is_ranked or was_ranked:
            self.slots_changed()
            return
        self._now = self.shares.now
        self._vacancies.note(worker, was_freed=False)
        for job_class in list(self._idle.shelves.hopeless):
            slots = (slot for slot in worker.slots.values() if slot.kind.is_vanilla)
            if any(isinstance(verdict(job_class, s, self._now).answer, Demand) for s in slots):
                self._idle.put_in_line(job_class)
        self._line_up_again(but=self._idle.shelves.spots)
        self.reservations.review_worker(worker.name, self._now)

    def _line_up_again(self, but: Container[JobClass]) -> None:
        self._waiting_for_room, self._waiting_for_cap, self._out_of_favour = {}, {}, {}
        self._idle.has_news = True
        self.shares.slots_changed()
        for job_class in self._idle.classes.values():
            job_class.obstacle = job_class.cast = None
            if job_class.favour < math.inf or (job_class.entry is None and job_class not in but):
                job_class.favour = math.inf
                self._idle.put_in_line(job_class)
        self.reserving.review(self._now)
        if self.roster.slots_gone > len(self.roster.slots[SlotKind.PARTITIONABLE]):
            self._forget_slots_gone()

    def _forget_slots_gone(self) -> None:
        self.roster.slots_gone = 0
        self._passing.forget_all()
        for job_class in self._idle.classes.values():
            present = self.roster.slots[job_class.kind] if job_class.kind else {}
            for verdicts in job_class.all_verdicts():
                verdicts.refusals.clear()
                verdicts.is_steady_on.clear()
                for gone in verdicts.keys() - present:
                    del verdicts[gone]

    def tick(self, steady: float) -> None:
        waiting, self._waiting_for_time = self._waiting_for_time, {}
        for job_class in waiting:
            for verdicts in job_class.all_verdicts():
                verdicts.clear()
            job_class.cast = None
            job_class.obstacle = job_class.found_no_room_at = None
            self._idle.put_in_line(job_class)
        self._backing_off = {c: at for c, at in self._backing_off.items() if c.size and at > steady}
        self._now = self.shares.now
        self.reserving.review(self._now)
        for slot in self.reservations.review(self._now):
            self.room_was_freed(slot.worker)
        self._in_order = None

    def back_off(self, job: Job, steady: float) -> None:
        """A worker disagrees with our view. Offering the same again at once would only spin."""
        if job.job_class is not None:
            pause = min(0.25 * 2.0 ** min(job.refusals, 10), _MAX_BACKOFF_SECONDS)
            self._backing_off[job.job_class] = steady + pause

    def is_backing_off(self, job_class: JobClass) -> bool:
        return job_class in self._backing_off

    def outbid(self, leader: Job) -> None:
        """A gang's offers lost a race with another server's, and it is idle again."""
        if leader.job_class is not None:
            self.reserving.outbid(leader.job_class, self._now)

    def has_work(self) -> bool:
        return self._idle.has_news

    def step(self, now: float) -> Match | list[Match] | Unusable | Crowded | None:
        """Consider one class. The caller must take a job that is returned out of the idle ones.

        A gang gets a match for each node, in the nodes' order, whose job is that node's proc.
        """
        self._now = now
        if self._vacancies.fresh:
            self._recall.step(now)
        for lane in LANES:
            ranked = lane.is_vanilla and bool(self.roster.ranking)  # then room can be made
            if not (ranked or self.roster.with_room[lane]):
                continue
            if (job_class := self._idle.lineups[lane].take(self.shares.turn)) is None:
                continue
            if ranked and job_class.favour == math.inf:
                job_class.favour = self._highest_rank(job_class, now)
                self._idle.put_in_line(job_class)
                return None
            if job_class in self._backing_off:
                self._waiting_for_time[job_class] = None
                return None
            if job_class.parts:
                return self._place_gang(job_class, now, ranked=ranked)
            return self._place(job_class, lane, now, ranked=ranked)
        self._idle.has_news = bool(self._vacancies.fresh)
        return None

    def place_in_line(self, job_class: JobClass) -> tuple[float, Turn, Entry] | None:
        """The least goes first. None while its group is full."""
        turn = self.shares.turn(job_class.submitter, job_class.kind or SlotKind.LOCAL)
        return None if turn is None else (-job_class.favour, turn, job_class.first())

    def want_for(self, slot: Slot, now: float) -> Wish | None:
        """What our first job in turn needs there, for a worker that other servers use too."""
        for held in sorted(self.reservations.on(slot), key=lambda each: each.serial):
            if held.job_class.size:
                return self.reserving.wish_of(held, slot, now)
        if self._in_order is None or self._in_order[0] != self._idle.arrivals:
            vanilla = (c for c in self._idle.classes.values() if c.kind is SlotKind.PARTITIONABLE)
            places = [(self.place_in_line(each) or (math.inf,), each) for each in vanilla]
            places.sort(key=lambda each: each[0])
            self._in_order = self._idle.arrivals, [job_class for _, job_class in places]
        for job_class in self._in_order[1] if slot.kind.is_vanilla and not slot.closed else ():
            if not job_class.size or job_class in self._backing_off:
                continue
            if job_class.parts:
                is_hopeful = self.outlook.obstacle(job_class, now) is None
                if is_hopeful and (wish := self.reserving.wish_for(job_class, slot, now)):
                    return wish
                continue
            demand = verdict(job_class, slot, now).answer
            if isinstance(demand, Demand):
                needs = self.outlook.needs(job_class, slot, demand, now)
                if self.reservations.lacking(job_class, needs) is None:
                    return Wish(room_of(job_class, slot, demand, now))
        return None

    def _highest_rank(self, job_class: JobClass, now: float) -> float:
        ranking = self.roster.ranking
        ranks = [verdict(job_class, slot, now).rank[0] for slot in ranking]
        some_rank_none = len(ranking) < len(self.roster.slots[SlotKind.PARTITIONABLE])
        return max(ranks + [0.0] * some_rank_none)

    def _place(
        self, job_class: JobClass, lane: SlotKind, now: float, *, ranked: bool
    ) -> Match | Unusable | Crowded | None:
        job, shares, reservations = job_class.first()[3], self.shares, self.reservations
        needs = shares.needs(job_class.submitter, least_price(job_class, shares.weights, now))
        if needs and (cap := reservations.lacking(job_class, needs)):
            self._wait_for(job_class, {cap: needs}, now)
            return None
        any_will_do = not ranked and not isinstance(job.ad.get("Rank"), Expr)
        best: tuple[Ranks, Match, Needs] | None = None
        missed: list[Missed] = []
        lacking: dict[Cap, Needs] = {}
        passed: list[Slot] = []
        reads_clock, is_vanilla = False, lane.is_vanilla
        cores, memory = least_of(job_class, now) if is_vanilla else (0, 0)
        for slot in self._vacancies.worth_trying(job_class, lane):
            passed.append(slot)
            is_short = is_vanilla and (cores > slot.free["Cpus"] or memory > slot.free["Memory"])
            if is_short and (
                len(missed) >= _FEW_SLOTS
                or self._vacancies.is_too_full(slot, job_class, cores, memory)
            ):
                continue
            answer, rank, reusable = when_empty = verdict(job_class, slot, now)
            room = reservations.room_or_loan(job_class, slot, rank[0])
            if isinstance(answer, Demand) and not reusable:
                answer, rank = judge(job, slot, room, now)
            if isinstance(answer, Misfit):
                if answer.too_costly:
                    self._idle.put_in_line(job_class)
                    return Unusable(job, answer.reason)
                reads_clock |= answer.passing
            if slot.kept_for is not None and rank[0] < slot.kept_for:
                continue
            if isinstance(answer, Misfit) or not (granted := answer.grant(room)):
                if isinstance(when_empty.answer, Demand) and slot.kind is SlotKind.PARTITIONABLE:
                    missed.append(Missed(slot, when_empty.answer, when_empty.rank[0]))
            elif best is None or rank > best[0]:
                charge = price(job_class, slot, granted, shares.weights, now)
                needs = shares.needs(job_class.submitter, charge)
                if needs and (cap := reservations.lacking(job_class, needs)):
                    lacking.setdefault(cap, needs)
                    continue
                best = rank, Match(job, slot, answer.requested, granted, charge), needs
                if any_will_do:
                    break
        if best is not None:
            (by_machine, _), match, needs = best
            if is_vanilla and any_will_do:
                self._vacancies.put_last(passed[:-1])
            starts = self._start(job_class, [(by_machine, match)], needs, ranked=ranked)
            return match if starts else None
        if reads_clock:
            self._waiting_for_time[job_class] = None
        is_hopeful = self.outlook.obstacle(job_class, now) is None
        if is_vanilla:
            job_class.found_no_room_at = self._idle.vacancies
        if is_vanilla and not (ranked or lacking):
            self._idle.shelves.add(job_class, cores, memory, is_hopeful=is_hopeful)
        elif is_hopeful:
            self._waiting_for_room[job_class] = None
        if not is_hopeful:
            return None
        if lacking:
            self._wait_for(job_class, lacking, now)
        for each in missed:
            self._passing.missed_slot(job_class, each)
        return Crowded(job_class) if ranked else None

    def _place_gang(
        self, job_class: JobClass, now: float, *, ranked: bool
    ) -> list[Match] | Unusable | Crowded | None:
        cast = cast_of(job_class, self.roster, now)
        needs, packing = cast.least_needs(self.shares, now), None
        if (cap := self.reservations.lacking(job_class, needs)) is None:
            packing = self.placing.find(job_class, now)
        if packing is not None:
            needs = packing.needs(self.shares)
            if (cap := self.reservations.lacking(job_class, needs)) is None:
                return self._start_gang(job_class, cast, packing, needs, ranked=ranked)
        for role in cast.roles:
            if role.too_costly is not None:
                self._idle.put_in_line(job_class)
                return Unusable(role.job, role.too_costly)
            if role.reads_clock:
                self._waiting_for_time[job_class] = None
        if self.outlook.obstacle(job_class, now) is not None:
            return None
        if cap is None or packing is not None:
            self._waiting_for_room[job_class] = None
            job_class.least = min(c for c, _ in cast.least), min(m for _, m in cast.least)
            job_class.found_no_room_at = self._idle.vacancies
        if cap is not None:
            self._wait_for(job_class, {cap: needs}, now)
            return None
        self.reserving.missed(job_class)
        return Crowded(job_class) if ranked else None

    def _start_gang(
        self, job_class: JobClass, cast: Cast, packing: Packing, needs: Needs, *, ranked: bool
    ) -> list[Match] | None:
        nodes = {
            role: ((n, job) for job, first, size in role.procs for n in range(first, first + size))
            for role in cast.roles
        }
        matches: dict[int, tuple[float, Match]] = {}
        for order, (slot, seat, charge) in enumerate(packing.priced(self.shares)):
            number, job = next(nodes[seat.role])
            charge = replace(charge, is_a_job=not number)
            match = Match(job, slot, seat.requested, seat.granted, charge, order)
            matches[number] = seat.role.usable[slot].rank[0], match
        in_order = [matches[number] for number in range(cast.size)]
        if not self._start(job_class, in_order, needs, ranked=ranked):
            return None
        self.reserving.started(job_class)
        job_class.found_no_room_at = None
        return [match for _, match in in_order]

    def _start(
        self, job_class: JobClass, matches: list[tuple[float, Match]], needs: Needs, *, ranked: bool
    ) -> bool:
        """Unless it turns out that another class should be heard first. Each has its Rank."""
        ranking, now = self.roster.ranking, self._now
        favour = max(r if match.slot in ranking else 0.0 for r, match in matches) if ranked else 0.0
        is_early = ranked and favour < job_class.favour
        if is_early:  # one machine's RANK gives no precedence on the others
            self._out_of_favour.setdefault(job_class, job_class.favour)
            job_class.favour = favour
        self._idle.put_in_line(job_class)
        if is_early:
            return False
        for rank, (_, slot, _, granted, _, _) in matches:
            if slot.kind.is_vanilla and self._recall.is_overtaking(job_class, slot, now):
                return False
            if self._passing.reserves_before(job_class, slot, rank, granted, needs, now):
                return False
            if self.reserving.waiting and self.reserving.reserves_before(
                job_class, slot, rank, now
            ):
                return False
        job_class.waiting_since, job_class.has_seen_a_release = self._idle.vacancies, False
        job_class.lapses = 0
        self.reservations.release(job_class)
        for _, match in matches:
            self.shares.note_group(match.job, job_class.submitter)
        return True

    def _wait_for(self, job_class: JobClass, lacking: dict[Cap, Needs], now: float) -> None:
        job_class.found_no_room_at = None
        is_hopeful = self.outlook.obstacle(job_class, now) is None
        for cap, needs in lacking.items() if is_hopeful else ():
            self._waiting_for_cap.setdefault(cap, {})[job_class] = None
            self._passing.missed_cap(job_class, cap, needs)

    def _departed(self, tenancy: Tenancy) -> None:
        self.reservations.note_departure(tenancy)
        self.reserving.note_departure(tenancy)
        self._caps_were_freed(tenancy.needs)

    def _released(self, reservation: Reservation) -> None:
        self._caps_were_freed(reservation.needs)
        self._idle.put_in_line(reservation.job_class)
        if reservation.slot is not None:
            self.room_was_freed(reservation.slot.worker)

    def _caps_were_freed(self, needs: Needs) -> None:
        for cap in needs:
            self._idle.has_news = True
            self._passing.forget_cap(cap)
            for job_class in self._waiting_for_cap.pop(cap, ()):
                job_class.has_seen_a_release = True
                self._idle.put_in_line(job_class)
