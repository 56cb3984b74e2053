"""Pages of machines, and the sum of their resources."""

from collections import defaultdict
from collections.abc import Iterable

from kuntur.classad import ClassAd
from kuntur.model.slots import amounts
from kuntur.protocol.views import Amount, Browse, Machine, MachineList, SlotRow
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.workers.roster import Slot, Worker
from kuntur.scheduler.workers.slot_listing import list_slot


def machines_of(scheduler: Scheduler) -> list[Worker]:
    """Not the worker beside a shared server, which offers no cores."""
    return [each for each in scheduler.roster.workers.values() if _slots(each)]


def list_machines(scheduler: Scheduler, browse: Browse) -> Sliced[MachineList]:
    found: list[Machine] = []
    for worker in sorted(machines_of(scheduler), key=lambda each: each.name):
        if worker.name > browse.after and browse.text.casefold() in worker.name.casefold():
            if len(found) == browse.limit:
                return MachineList(found, found[-1].name)
            found.append(_described(scheduler, worker))
            yield
    return MachineList(found, None)


def resources_of(workers: Iterable[Worker]) -> defaultdict[str, Amount]:
    sums: defaultdict[str, Amount] = defaultdict(Amount)
    for worker in workers:
        for slot in _slots(worker):
            free = worker.booking.free(slot.name)
            for name, total in amounts(slot.capacity).items():
                sums[name].total += total
                sums[name].used += min(max(total - free.get(name, total), 0), total)
    return sums


def _slots(worker: Worker) -> list[Slot]:
    return [slot for slot in worker.slots.values() if slot.kind.is_vanilla]


def _described(scheduler: Scheduler, worker: Worker) -> Machine:
    facts = scheduler.attempts, scheduler.health, scheduler.queue.now
    return Machine(
        name=worker.name,
        set_aside=worker.set_aside.reason if worker.set_aside else "",
        resources=dict(resources_of([worker])),
        slots=[_row(ad) for slot in _slots(worker) for ad in list_slot(slot, *facts)],
    )


def _row(ad: ClassAd) -> SlotRow:
    return SlotRow(
        name=ad.string("Name", ""),
        state=ad.string("State", ""),
        activity=ad.string("Activity", ""),
        reason=ad.string("StateReason", ""),
        job=ad.string("JobId", ""),
        user=ad.string("RemoteOwner", "") or ad.string("RemoteUser", ""),
        is_partitionable=ad.boolean("PartitionableSlot", False),
        cpus=ad.integer("Cpus", 0),
        memory=ad.integer("Memory", 0),
        gpus=ad.integer("GPUs", 0),
    )
