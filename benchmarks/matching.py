"""One match, of the ads that a real pool makes of a plain job and of this machine."""

import time
from collections.abc import Callable
from pathlib import Path

import rows
from checks import require
from rows import Samples
from systems import Kuntur, System

from kuntur.classad import ClassAd, is_true
from kuntur.model.slots import SlotKind
from kuntur.scheduler.fit import Demand, fit

_BATCHES = 5


def by_kuntur(pool: Kuntur, folder: Path, times: int) -> Samples:
    job, slot = _real_ads(pool, folder)
    free = {name: slot.integer(name, 0) for name in ("Cpus", "Memory", "Disk")}
    now = time.time()

    def matches() -> bool:
        return is_true(job.evaluate("Requirements", slot)) and is_true(
            slot.evaluate("Requirements", job)
        )

    def fits() -> bool:
        return isinstance(fit(job, slot, SlotKind.PARTITIONABLE, free, now), Demand)

    return {rows.MATCH: _microseconds(matches, times), rows.FIT: _microseconds(fits, times)}


def by_classad2(system: System, folder: Path, times: int) -> Samples:
    import classad2

    pool = Kuntur(system.folder, system.slots)
    with pool.running():
        job, slot = (classad2.ClassAd(str(ad)) for ad in _real_ads(pool, folder))
    return {rows.MATCH: _microseconds(lambda: job.symmetricMatch(slot), times)}


def _real_ads(pool: Kuntur, folder: Path) -> tuple[ClassAd, ClassAd]:
    (folder / "job.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    pool.shell("condor_submit job.sub", folder)
    (job,) = pool.connect().query()
    slot = next(slot for slot in pool.connect().slots() if slot.get("PartitionableSlot"))
    return job, slot


def _microseconds(matches: Callable[[], bool], times: int) -> list[float]:
    batches = []
    for _ in range(_BATCHES):
        began = time.perf_counter()
        matched = sum(matches() for _ in range(times))
        batches.append(1e6 * (time.perf_counter() - began) / times)
        require(matched == times, "the job and the machine did not match")
    return batches
