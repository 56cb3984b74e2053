"""The server's end of each worker's link: from its hello until it breaks or falls silent."""

import itertools
import math

from msgspec.structs import replace

from kuntur.model.slots import VITALS
from kuntur.protocol import link
from kuntur.scheduler.admission import Identity
from kuntur.scheduler.attempts.attempts import Attempts
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workers import vetting
from kuntur.scheduler.workers.health import Health
from kuntur.scheduler.workers.names import Names
from kuntur.scheduler.workers.rivals import Rivals
from kuntur.scheduler.workers.roster import Awaited, Origin, Roster, Worker

_TIDYING_SECONDS = 3600.0
_SECONDS_TO_REJOIN, _SECONDS_TO_RETURN = 15.0, 60.0  # after our own start, and after its link broke


class StaleLink(link.Breach):
    """Its hello was delayed until after that of a later link, so what it says is out of date."""


class Twin(StaleLink):
    """Another machine is in touch under the same key, and they would take each other's jobs."""


class Contacts:
    def __init__(
        self,
        identity: Identity,
        queue: Queue,
        roster: Roster,
        matchmaker: Matchmaker,
        attempts: Attempts,
        health: Health,
    ) -> None:
        self.rivals = Rivals(queue, roster, matchmaker)
        self._identity = identity
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._attempts = attempts
        self._leases = attempts.leases
        self._health = health
        self._names = Names(queue)
        self._numbers = itertools.count(1)
        self._latest: dict[str, int] = {}  # the number of each worker's latest link
        self._tidied_at = 0.0
        roster.awaited = dict.fromkeys(self._names.known(), Awaited(_SECONDS_TO_REJOIN, None))

    def accept(self, address: str | None, transfer_pass: str = "") -> Origin:
        return Origin(next(self._numbers), address, transfer_pass)

    def connect(self, hello: link.Hello, origin: Origin) -> Worker:
        is_local = origin.address is None
        vetting.check_adverts(hello.slots, is_local=is_local)
        name = hello.name if is_local else self._names.name_for(hello.key, hello.name)
        if origin.number < self._latest.get(name, 0):
            raise StaleLink(f"{name} has opened another link since")
        if earlier := self._roster.workers.get(name):
            is_alive = earlier.silent_ticks <= earlier.renews_in + 1
            if is_alive and not is_local and earlier.boot != hello.boot:
                raise Twin(
                    f"{name} is connected from another machine. If this one is a copy of it, "
                    "delete run/worker.key in the worker's home, and restart the worker."
                )
            self.disconnect(earlier)
        self._latest[name] = origin.number
        worker = Worker(name, origin.address or hello.address, is_local=is_local, boot=hello.boot)
        self._leases.heard_from(name)
        held = hello.attempts.get(self._identity.pool, [])
        missing = self._attempts.reconcile(worker, held, hello.lapsed)
        self._roster.workers[name] = worker
        self._roster.awaited.pop(name, None)
        self._health.connected(worker)
        placed = self._attempts.on(name)
        for attempt in placed.values():
            worker.booking.take(attempt.slot, attempt.granted)
        self._set_slots(worker, hello.slots, hello.now)
        if hello.occupied is not None:
            self.rivals.occupied(worker, hello.occupied)
        worker.first_serial = self._roster.next_serial()
        welcome = link.Welcome(
            pool=self._identity.pool,
            epoch=self._identity.epoch,
            host=self._identity.host,
            wanted=[job.attempt_id() for job in placed],
            name=name,
            address=worker.address,
            is_local=is_local,
            transfer_pass=origin.transfer_pass,
            sent_at=hello.sent_at,
            now=self._queue.now,
            serial=worker.first_serial,
        )
        self._queue.changes.messages.append((worker, welcome))
        self._attempts.offers.repeat_orders(worker, placed, missing)
        return worker

    def disconnect(self, worker: Worker) -> None:
        if self._roster.is_linked(worker):
            if not (worker.is_local or worker.is_leaving()):
                until = self._leases.steady + _SECONDS_TO_RETURN
                self._roster.awaited[worker.name] = Awaited(until, list(worker.slots.values()))
            self._set_slots(worker, [], self._queue.now)
            del self._roster.workers[worker.name]
            self._attempts.link_lost(worker.name)

    def receive(self, worker: Worker, message: link.FromWorker) -> None:
        if not self._roster.is_linked(worker):
            return
        worker.silent_ticks = 0
        self._leases.heard_from(worker.name)
        now = self._queue.now
        match message:
            case link.Renew():
                worker.renews_in = message.next_in
                self._leases.renewed(self._attempts.on(worker.name))
                self._queue.changes.messages.append((worker, link.Renewed(message.sent_at, now)))
            case link.Advertise():
                if message.serial > worker.advertised:
                    vetting.check_adverts(message.slots, is_local=worker.is_local)
                    worker.advertised = message.serial
                    self._set_slots(worker, message.slots, message.now)
            case link.Occupied():
                self.rivals.occupied(worker, message)
            case link.Vitals(values=values):
                known = {name: values[name] for name in VITALS if name in values}
                if not all(abs(value) < 2**53 for value in known.values()):
                    raise link.Breach("it reported a load that cannot be")
                for slot in worker.slots.values():
                    slot.ad.update(known, MyCurrentTime=int(now))
            case link.Hello() | link.Reconfigured() | link.Peeked():
                pass
            case _:
                self._attempts.report(worker, message)

    def tick(self) -> None:
        """Silence is counted in ticks, so that a stall of our own is not taken for a worker's."""
        for worker in list(self._roster.workers.values()):
            worker.silent_ticks += 1
            is_silent = worker.silent_ticks > link.patience(
                worker.renews_in, is_local=worker.is_local
            )
            # No attempt is given up on a link that lives, or a late renewal could revive it.
            if is_silent or self._attempts.has_expired(worker.name):
                self._queue.changes.notices.append((False, f"worker {worker.name} fell silent"))
                self.disconnect(worker)
        self._attempts.expire_leases()
        self._stop_awaiting()
        self.rivals.tick()
        if self._leases.steady > self._tidied_at + _TIDYING_SECONDS:
            self._tidied_at = self._leases.steady
            for name in self._names.forget_absent({*self._roster.workers, *self._attempts.hosts()}):
                self._latest.pop(name, None)
                self._attempts.forget_worker(name)

    def drain(self, machine: str | None, order: link.Drain) -> list[str]:
        wanted, linked = (machine or "").lower(), self._roster.workers
        names = [name for name in linked if machine is None or name.lower() == wanted] or [
            name for name in linked if wanted in _other_names(name.lower())
        ]
        names = [name for name in names if not name.startswith(link.COMPANION_PREFIX)]
        order = replace(order, serial=self._roster.next_serial())
        self._queue.changes.messages += ((linked[name], order) for name in names)
        return names

    def _stop_awaiting(self) -> None:
        awaited = self._roster.awaited
        overdue = [name for name, each in awaited.items() if self._leases.steady > each.until]
        if gone := [name for name in overdue if not self._attempts.on(name)]:
            for name in gone:
                del awaited[name]
            self._matchmaker.slots_changed()

    def _set_slots(self, worker: Worker, adverts: list[link.SlotAdvert], their_now: float) -> None:
        self._roster.set_slots(worker, adverts, math.trunc(self._queue.now - their_now))
        names = [name for slot in worker.slots.values() for name in slot.job_attributes_read()]
        self._queue.also_consider(names)
        self._matchmaker.advertised(worker)


def _other_names(name: str) -> tuple[str, ...]:
    host = name.rpartition("@")[2]
    return name.partition(".")[0], host, host.partition(".")[0]
