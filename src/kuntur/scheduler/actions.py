"""Users' actions on jobs, and edits.

An action may cover a million jobs and a costly constraint, so each is a generator that yields
between jobs, and returns its `Outcome`.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kuntur.classad import ClassAd, Expr, is_true
from kuntur.model.ids import Target
from kuntur.model.jobs import HoldCode, Status, VacateCode
from kuntur.model.slots import State
from kuntur.model.tickets import Cause, Who
from kuntur.protocol.api import Act, Outcome, Result
from kuntur.scheduler import accounting
from kuntur.scheduler.admission import Admission
from kuntur.scheduler.attempts.offers import describe
from kuntur.scheduler.gangs.gang import Gang, Stage
from kuntur.scheduler.gangs.nodes import varying
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.pinning import pinned
from kuntur.scheduler.protection import Protection
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.slices import Sliced

# The procs of a gang may ask for unlike slots and run unlike programs, but these are the job's.
_OF_WHOLE_GANGS = re.compile(
    r"""
    JobPrio | NiceUser | AccountingGroup | AcctGroup(User)? | ParallelShutdownPolicy | IsNoopJob
    | (OnExit|Periodic)\w+ | Allowed\w+Duration | TimerRemove | JobMaxRetries | LeaveJobInQueue
    | JobSuccessExitCode | JobLeaseDuration | JobBatchName | JobNotification | NotifyUser
    """,
    re.IGNORECASE | re.VERBOSE,
)


class _Choice(NamedTuple):
    """Those of the targets (all jobs, if there are none) that meet the constraint, among the
    clusters that the user may change. The constraint never sees another's job."""

    targets: Sequence[Target]
    constraint: Expr | None
    may_change: Callable[[Cluster], bool]


def _any(cluster: Cluster) -> bool:
    return True


class Actions:
    def __init__(self, queue: Queue, lifecycle: Lifecycle, admission: Admission) -> None:
        self._queue = queue
        self._lifecycle = lifecycle
        self._admission = admission
        self.protection = Protection()

    def act(
        self,
        targets: Sequence[Target],
        constraint: Expr | None,
        request: Act,
        user: str,
        may_change: Callable[[Cluster], bool] = _any,
        itemized: dict[str, Result] | None = None,
    ) -> Sliced[Outcome]:
        """`itemized` is filled with each job's result."""
        choice = _Choice(targets, constraint, may_change)
        jobs = yield from self._choose(choice)
        if request.action == "remove":
            for cluster in (yield from self._whole_backlogs(choice)):
                self._admission.cancel(cluster)
                jobs += yield from self._latecomers(cluster, jobs, constraint)
        return (yield from self._apply(jobs, self._change_for(request, user), itemized))

    def _change_for(self, request: Act, user: str) -> Callable[[Job], Result]:
        command = "rm" if request.action == "remove" else request.action
        reason = request.reason or f"via kuntur {command} (by user {user})"
        cause = Cause(Who.USER, reason)
        match request.action:
            case "hold":
                code, subcode = HoldCode.UserRequest, request.subcode
                cause = Cause(Who.USER, reason, hold_code=code, hold_subcode=subcode)
                return lambda job: self._hold(job, cause)
            case "release":
                return lambda job: self._release(job, cause)
            case "suspend" | "continue":
                return lambda job: self._pause(job, cause, request.action == "suspend")
            case "vacate":
                cause = Cause(Who.USER, reason, hold_code=VacateCode.UserVacateJob)
                return lambda job: self._vacate(job, cause, request.force)
            case "remove":
                return lambda job: self._remove(job, cause, request.force)

    def edit(
        self,
        targets: Sequence[Target],
        constraint: Expr | None,
        values: ClassAd,
        may_change: Callable[[Cluster], bool] = _any,
        *,
        is_administrator: bool = True,
    ) -> Sliced[Outcome]:
        self.protection.check_edited(values, is_administrator=is_administrator)
        choice = _Choice(targets, constraint, may_change)
        jobs = yield from self._choose(choice)
        for cluster in (yield from self._whole_backlogs(choice)):
            cluster.edits.update(values)
            self._admission.changed(cluster)
            jobs += yield from self._latecomers(cluster, jobs, constraint)
        shared = ClassAd({name: values[name] for name in values if _OF_WHOLE_GANGS.fullmatch(name)})
        for job in _rest_of_gangs(jobs) if shared else ():
            self._edit(job, shared)
        return (yield from self._apply(jobs, lambda job: self._edit(job, values), together=False))

    def _choose(self, choice: _Choice) -> Sliced[list[Job]]:
        """Choosing comes first, so that a constraint that fails halfway changes nothing."""
        targets, constraint, may_change = choice
        clusters, targets = self._queue.clusters, targets or pinned(constraint)
        asked = targets or [Target(cluster_id, None) for cluster_id in clusters]
        allowed = [t for t in asked if t.cluster in clusters and may_change(clusters[t.cluster])]
        if not allowed:
            return []
        jobs = self._queue.select(targets if len(allowed) == len(asked) else allowed)
        if constraint is None:
            return jobs
        chosen = []
        for job in jobs:
            if is_true(constraint.evaluate(job.ad, now=self._queue.now)):
                chosen.append(job)
            yield
        return chosen

    def _latecomers(
        self, cluster: Cluster, chosen: list[Job], constraint: Expr | None
    ) -> Sliced[list[Job]]:
        """The cluster's jobs that were admitted while we were choosing."""
        known, late = set(), []
        for job in chosen:
            if job.cluster is cluster:
                known.add(job)
            yield
        for job in (yield from self._choose(_Choice([Target(cluster.id, None)], constraint, _any))):
            if job not in known:
                late.append(job)
            yield
        return late

    def _whole_backlogs(self, choice: _Choice) -> Sliced[list[Cluster]]:
        """The clusters in which every job that is yet to be admitted is chosen."""
        targets, constraint, may_change = choice
        named = {target.cluster for target in targets if target.proc is None}
        clusters = []
        for cluster in list(self._queue.clusters.values()):
            if cluster.admitted == cluster.size or (targets and cluster.id not in named):
                continue
            if not may_change(cluster):
                continue
            if constraint is None or (yield from self._all_waiting_meet(cluster, constraint)):
                clusters.append(cluster)
        return [cluster for cluster in clusters if cluster.admitted < cluster.size]

    def _all_waiting_meet(self, cluster: Cluster, constraint: Expr) -> Sliced[bool]:
        for ad in cluster.waiting_ads():
            if not is_true(constraint.evaluate(ad, now=self._queue.now)):
                return False
            yield
        return True

    def _apply(
        self,
        jobs: list[Job],
        change: Callable[[Job], Result],
        itemized: dict[str, Result] | None = None,
        *,
        together: bool = True,
    ) -> Sliced[Outcome]:
        """If `together`, the change to one proc of a gang is one to all of them."""
        results: Counter[str] = Counter()
        done: set[Gang] = set()
        turns = yield from _in_turns(jobs)
        for job in (each.popleft() for each in turns for _ in range(len(each))):
            gang = job.cluster.gang if together else None
            if job.departure is None and gang not in done:
                procs = [job] if gang is None else list(gang.procs)
                results[result := change(job)] += len(procs)
                if itemized is not None:
                    itemized.update((str(each.id), result) for each in procs)
                if gang is not None:
                    done.add(gang)
            yield
        return Outcome(**results)

    def _hold(self, job: Job, cause: Cause) -> Result:
        if job.status in (Status.COMPLETED, Status.REMOVED):
            return "wrong_status"
        # A user's hold on top of any other is a way to keep `periodic_release` from releasing it.
        if job.status is Status.HELD and job.ad.get("HoldReasonCode") == HoldCode.UserRequest:
            return "already"
        self._lifecycle.hold(job, cause)
        return "changed"

    def _release(self, job: Job, cause: Cause) -> Result:
        if job.status is not Status.HELD:
            return "wrong_status"
        job.cluster.costly.clear()
        self._lifecycle.release(job, cause)
        return "changed"

    def _remove(self, job: Job, cause: Cause, force: bool) -> Result:
        if force:
            self._lifecycle.remove_by_force(job, cause)
        elif job.status is Status.REMOVED:
            return "already"
        else:
            self._lifecycle.remove(job, cause)
        return "changed"

    def _pause(self, job: Job, cause: Cause, paused: bool) -> Result:
        attempt = job.attempt
        if attempt is None or attempt.state is not State.CLAIMED or attempt.stop or attempt.ticket:
            return "wrong_status"
        is_ending = job.cluster.gang is not None and job.cluster.gang.stage is Stage.ENDING
        if is_ending or job.status not in (Status.RUNNING, Status.SUSPENDED):
            return "wrong_status"
        # A user's suspension on top of the machine's keeps CONTINUE from ending it.
        by_user = attempt.pause is not None and attempt.pause.paused
        if by_user if paused else not (by_user or job.status is Status.SUSPENDED):
            return "already"
        self._lifecycle.pause(job, cause, paused=paused)
        return "changed"

    def _vacate(self, job: Job, cause: Cause, fast: bool) -> Result:
        if job.attempt is None or job.attempt.is_overruled or job.attempt.ticket:
            return "wrong_status"
        if job.attempt.stop and not fast:
            return "already"
        self._lifecycle.vacate(job, cause, fast=fast)
        return "changed"

    def _edit(self, job: Job, values: ClassAd) -> Result:
        job.ad.update(values)
        accounting.note_requests(job.ad, values)
        if job.attempt is not None and (gang := job.cluster.gang) is not None:
            attributes = varying(values)
            for node in gang.nodes_of.get(job, ()):
                node.follow_edit(values, attributes)
                if node.attempt is not None:
                    self._lifecycle.tell_worker(node, describe(node))
                    self._queue.changed(node)
        elif job.attempt is not None:
            self._lifecycle.tell_worker(job, describe(job))
        if job.status in (Status.COMPLETED, Status.REMOVED):
            self._queue.retire(job)
        else:
            self._queue.changed(job)
        return "changed"


def _rest_of_gangs(jobs: list[Job]) -> list[Job]:
    chosen = {job for job in jobs if job.cluster.gang is not None}
    gangs = dict.fromkeys(job.cluster.gang for job in jobs if job in chosen)
    return [job for gang in gangs if gang for job in gang.procs if job not in chosen]


def _in_turns(jobs: list[Job]) -> Sliced[list[deque[Job]]]:
    """Empties `jobs`, so that each can be freed once it is done with, and not all at the end."""
    turns: defaultdict[tuple[bool, int], deque[Job]] = defaultdict(deque)
    while jobs:
        job = jobs.pop()
        turns[_turn(job)].appendleft(job)
        yield
    return [turns[turn] for turn in sorted(turns)]


def _turn(job: Job) -> tuple[bool, int]:
    """Matching goes on during a long action. So jobs with a slot go last, or the others would
    start in the slots that they free, and a release begins with the highest priority."""
    priority = job.ad.get("JobPrio")
    return job.attempt is not None, -priority if isinstance(priority, int) else 0
