"""Compete for workers that other servers use too: note what those hold, and ask for our turn."""

from kuntur.model.slots import Resources
from kuntur.protocol import link
from kuntur.scheduler.matchmaker import Matchmaker
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.roster import Roster, Worker
from kuntur.scheduler.slot_ads import slot_id


class Rivals:
    def __init__(self, queue: Queue, roster: Roster, matchmaker: Matchmaker) -> None:
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._told: dict[Worker, dict[str, Resources]] = {}

    def occupied(self, worker: Worker, news: link.Occupied) -> None:
        if news.serial > worker.occupied.serial:
            self._roster.set_occupied(worker, news)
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
        told = self._told.pop(worker, {})
        if not self._roster.is_linked(worker):
            return
        wants = {
            slot_id(name): want
            for name, slot in worker.slots.items()
            if slot.lane.is_vanilla
            and not slot.closed
            and (slot in self._roster.shared or slot_id(name) in told)
            and (want := self._matchmaker.want_for(slot, self._queue.now))
        }
        if wants:
            self._told[worker] = wants
        if wants != told:
            order = link.Want(self._roster.next_serial(), wants)
            self._queue.changes.messages.append((worker, order))
