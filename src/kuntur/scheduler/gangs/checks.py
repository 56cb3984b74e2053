"""What keeps a parallel job from running as it is written. Submit refuses most of it, but an edit
or the API can still bring it about."""

from kuntur.classad import UNDEFINED, unparse
from kuntur.model.jobs import MAX_NODES
from kuntur.model.kinds import is_parallel, node_count
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.jobs import Job

_POLICY = "ParallelShutdownPolicy"
_POLICIES = ("WAIT_FOR_NODE0", "WAIT_FOR_ALL")
_CHECKPOINTS = "Have the program keep its own checkpoints on a shared file system."


def _fault(reason: str, remedy: str) -> Cause:
    return Cause(Who.SETUP, reason, Blame.JOB, remedy=remedy)


MIXED = _fault(
    "A cluster cannot hold both parallel jobs and others",
    "Remove it, and submit the parallel job from a file of its own.",
)


def waits_for_all(gang: Gang, now: float) -> bool:
    return any(_policy(job, now) == "WAIT_FOR_ALL" for job in gang.procs)


def is_noop(job: Job, now: float) -> bool:
    return bool(job.integer("IsNoopJob", 0, now))


def problem(gang: Gang, now: float) -> Cause | None:
    procs = gang.procs
    for job in procs:
        if found := _of_proc(job, now):
            return found
    if gang.size > MAX_NODES:
        reason = f"The job has {gang.size:,} nodes, and a parallel job may have {MAX_NODES:,}"
        return _fault(reason, "Use fewer nodes, each with more cores (`request_cpus`).")
    if len({_policy(job, now) for job in procs} - {""}) > 1:
        reason = f"The job's `queue` statements disagree on {_POLICY}"
        return _fault(reason, "Give them all the same.")
    if len({is_noop(job, now) for job in procs}) > 1:
        return _fault("noop_job is set for only some of the job's nodes", "Set it for all or none.")
    return None


def _policy(job: Job, now: float) -> str:
    return job.text(_POLICY, now).upper()


def _of_proc(job: Job, now: float) -> Cause | None:
    ad = job.ad
    if not is_parallel(ad):
        return MIXED
    count, least = node_count(ad), ad.get("MinHosts", 1)
    counts = "Set MinHosts and MaxHosts to the number of nodes, and release the job."
    if not count:
        given = unparse(ad["MaxHosts"])[:100]
        reason = f"MaxHosts of job {job.id} is {given}, not a number from 1 to {MAX_NODES:,}"
        return _fault(reason, counts)
    if isinstance(least, int) and least > count:
        return _fault(f"MinHosts of job {job.id} is {least}, above its MaxHosts of {count}", counts)
    if ad.get(_POLICY, UNDEFINED) is not UNDEFINED and _policy(job, now) not in _POLICIES:
        reason = f"{_POLICY} is {unparse(ad[_POLICY])[:100]}, which is no such policy"
        return _fault(reason, 'Set it to "WAIT_FOR_NODE0" or "WAIT_FOR_ALL", with the quotes.')
    if "SuccessCheckpointExitCode" in ad or "SuccessCheckpointExitSignal" in ad:
        return _fault("A parallel job cannot use checkpoint_exit_code", _CHECKPOINTS)
    if job.text("WhenToTransferOutput", now).upper() == "ON_EXIT_OR_EVICT":
        return _fault("A parallel job cannot transfer its output ON_EXIT_OR_EVICT", _CHECKPOINTS)
    return None
