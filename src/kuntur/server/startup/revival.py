"""Start from the stored queue, and set aside the jobs that would keep a server from running.

Most damage shows as a record is decoded. A value that decodes, and makes the scheduler fail, is
found by that failure: the job in hand is noted in the store, and the next start holds it.
"""

import contextlib
import logging
import traceback
from collections.abc import Callable

from msgspec.structs import replace
from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target
from kuntur.model.jobs import Status
from kuntur.protocol.codec import encode
from kuntur.scheduler.damage import is_set_aside, set_aside
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.scheduler import Scheduler, Stored
from kuntur.server.store import Store
from kuntur.server.store.salvage import Damage
from kuntur.server.store.store import SUSPECTS

_MOST_FAULTS = 2  # by then nothing that was stored of it is in use


def revive(store: Store, start: Callable[[Stored], Scheduler]) -> Scheduler:
    while True:
        stored = store.load()
        try:
            scheduler = start(stored)
            _set_aside(scheduler, store)
        except Exception as error:
            if not blame(store, error):
                raise
        else:
            return scheduler


def blame(store: Store, error: BaseException) -> bool:
    """Note the job or cluster that the scheduler had in hand. Says whether that may help."""
    culprit = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__package__", "").startswith("kuntur.scheduler"):
            job, cluster = frame.f_locals.get("job"), frame.f_locals.get("cluster")
            if isinstance(job, Job):
                culprit = job.id
            elif isinstance(cluster, Cluster) and (not culprit or culprit.cluster != cluster.id):
                culprit = JobId(cluster.id, -1)
    with contextlib.suppress(DBAPIError, PoolError):
        return culprit is not None and store.suspect(culprit, ascii(error)) <= _MOST_FAULTS
    return False


def _set_aside(scheduler: Scheduler, store: Store) -> None:
    queue = scheduler.queue
    warnings: dict[Target, str] = {}
    for damage in store.damage:
        cluster = queue.clusters[damage.cluster]
        scheduler.admission.changed(cluster)
        is_the_cluster = damage.proc < 0 and damage.part == "ad"
        is_a_job = damage.proc >= 0 and damage.part != "batch"
        target = Target(damage.cluster, damage.proc if is_a_job else None)
        for job in queue.select([target]) if is_a_job or is_the_cluster else ():
            _hold(scheduler, job, damage)
        if is_a_job or not store.is_known(damage):
            warnings.setdefault(target, damage.problem)
    for key, suspicion in store.suspects().items():
        if suspicion.is_new:
            queue.changes.records[SUSPECTS, key] = encode(replace(suspicion, is_new=False))
    for target, problem in warnings.items():
        logging.warning(
            "%s %s: a stored record is damaged: %s. What depends on it is held, and its bytes are "
            "kept in the table `damaged`; see docs/upkeep.md",
            "cluster" if target.proc is None else "job",
            target,
            problem,
        )


def _hold(scheduler: Scheduler, job: Job, damage: Damage) -> None:
    cause = set_aside(damage.problem)
    if job.status is Status.REMOVED and job.attempt and not job.attempt.is_overruled:
        scheduler.lifecycle.remove(job, cause)
    elif job.status in (Status.COMPLETED, Status.REMOVED):
        scheduler.queue.changed(job)
    elif (
        job.status is Status.HELD
        and is_set_aside(str(job.ad.get("HoldReason")))
        and not job.attempt
    ):
        if damage.proc >= 0:
            scheduler.queue.changed(job)
    else:
        scheduler.lifecycle.hold(job, cause)
