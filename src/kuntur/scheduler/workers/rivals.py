"""Compete for workers that other servers use too: note what those hold, and ask for our turn."""

from kuntur.protocol import link
from kuntur.scheduler.gangs.placing.reserving import Wish
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.slot_ads import slot_id
from kuntur.scheduler.workers.roster import Roster, Slot, Worker


class Rivals:
    def __init__(self, queue: Queue, roster: Roster, matchmaker: Matchmaker) -> None:
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._told: dict[Worker, tuple[dict[str, Wish], int]] = {}

    def occupied(self, worker: Worker, news: link.Occupied) -> None:
        if news.serial > worker.occupied.serial:
            before = {slot: slot.foreign for slot in worker.slots.values() if slot.foreign}
            self._roster.set_occupied(worker, news)
            for slot, held in before.items():
                self._matchmaker.reserving.note_foreign(slot, held)
            self._matchmaker.room_was_freed(worker)

    def tick(self) -> None:
        for worker in self._roster.reopen():
            self._matchmaker.room_was_freed(worker)
        self._roster.stirred |= dict.fromkeys(self._told)
        self._roster.stirred |= dict.fromkeys(slot.worker for slot in self._roster.shared)

    def has_work(self) -> bool:
        return bool(self._roster.stirred)

    def step(self) -> None:
        """Tell one worker what we are waiting for, if that has changed."""
        worker, _ = self._roster.stirred.popitem()
        told, starts_then = self._told.pop(worker, ({}, 0))
        if not self._roster.is_linked(worker):
            return
        wants = {
            slot_id(name): want
            for name, slot in worker.slots.items()
            if slot.lane.is_vanilla
            and not slot.closed
            and (slot in self._roster.shared or slot_id(name) in told or self._is_contested(slot))
            and (want := self._matchmaker.want_for(slot, self._queue.now))
        }
        since = {key: want.since for key, want in wants.items() if want.since is not None}
        # A worker takes each node that it is offered off what the gang wants.
        starts = self._matchmaker.reserving.starts if since else 0
        if wants:
            self._told[worker] = wants, starts
        if (wants, starts) != (told, starts_then):
            rooms = {key: want.room for key, want in wants.items()}
            order = link.Want(self._roster.next_serial(), rooms, since)
            self._queue.changes.messages.append((worker, order))

    def _is_contested(self, slot: Slot) -> bool:
        """A gang needs its turn also where no other server is yet."""
        holders = self._matchmaker.reservations.of_gangs_on.get(slot, ())
        return any(held.is_contested for held in holders)
