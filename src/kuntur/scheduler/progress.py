"""Count chosen jobs by state, from running totals, and tell whether they have settled."""

from collections import Counter
from collections.abc import Callable, Sequence

from kuntur.model.ids import Target
from kuntur.protocol.api import Progress
from kuntur.scheduler.admission import Admission
from kuntur.scheduler.jobs import Phase
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.delays import QUEUE_IS_FULL, delays_of
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.queue import Queue

_MAX_OBSTACLES = 5
_CLASSES_TO_EXAMINE = 20


class Tally:
    def __init__(self, queue: Queue, admission: Admission, matchmaker: Matchmaker) -> None:
        self._queue = queue
        self._admission = admission
        self._matchmaker = matchmaker

    def is_settled(self, targets: Sequence[Target]) -> bool:
        """Cheap while any of the jobs is on a machine, since it is asked after every commit."""
        return all(map(self._has_settled, targets))

    def progress(
        self, targets: Sequence[Target], ended: Callable[[Target], Counter[Phase]]
    ) -> Progress:
        """`ended` counts a target that is no longer in the queue."""
        phases: Counter[Phase] = Counter()
        classes: Counter[JobClass] = Counter()
        whole = {target.cluster for target in targets if target.proc is None}
        for target in dict.fromkeys(targets):
            cluster = self._queue.clusters.get(target.cluster)
            if target.proc is None and cluster:
                phases.update(cluster.phases)
                phases[Phase.IDLE] += cluster.size - cluster.admitted
                classes.update(cluster.classes)
                if cluster.gang is not None:  # whose first proc stands for all
                    classes.update(dict.fromkeys(cluster.classes, len(cluster.jobs) - 1))
            elif target.proc is not None and target.cluster in whole:
                continue
            elif cluster and target.proc in cluster.jobs:
                job = cluster.jobs[target.proc]
                phases[job.phase or Phase.IDLE] += 1
                waiting = (cluster.gang.leader if cluster.gang else job).job_class
                classes.update([waiting] if waiting else [])
            elif (
                cluster
                and target.proc is not None
                and cluster.admitted <= target.proc < cluster.size
            ):
                phases[Phase.IDLE] += 1
            else:
                phases.update(ended(target))
        settled = self.is_settled(targets)
        # Examining a class costs an evaluation, unless matching has been there already.
        examined = [c for n, c in enumerate(classes) if n < _CLASSES_TO_EXAMINE or c.verdicts]
        stuck = [job_class for job_class in examined if self._obstacle(job_class)]
        obstacles = (
            self._matchmaker.outlook.describe_obstacle(job_class, self._queue.now)
            for job_class in stuck[:_CLASSES_TO_EXAMINE]
        )
        delays = [
            why
            for job_class in examined[:_CLASSES_TO_EXAMINE]
            for why in delays_of(self._matchmaker, job_class, self._queue.now)
        ]
        clusters = filter(None, (self._queue.clusters.get(target.cluster) for target in targets))
        delays += [QUEUE_IS_FULL] * any(map(self._admission.is_starved, clusters))
        return Progress(
            idle=phases[Phase.IDLE],
            starting=phases[Phase.STARTING],
            running=phases[Phase.RUNNING] + phases[Phase.SUSPENDED],
            held=phases[Phase.HELD] + phases[Phase.HELD_BRIEFLY],
            succeeded=phases[Phase.SUCCEEDED],
            failed=phases[Phase.FAILED],
            removed=phases[Phase.REMOVED],
            unmatchable=sum(classes[job_class] for job_class in stuck),
            obstacles=list(dict.fromkeys(filter(None, obstacles)))[:_MAX_OBSTACLES],
            settled=settled,
            suspended=phases[Phase.SUSPENDED],
            delays=list(dict.fromkeys(delays))[:_MAX_OBSTACLES],
        )

    def _has_settled(self, target: Target) -> bool:
        cluster = self._queue.clusters.get(target.cluster)
        if cluster is None:
            return True
        is_of_gang = cluster.gang is not None and target.proc in cluster.jobs
        if target.proc is None or is_of_gang or cluster.admitted <= target.proc < cluster.size:
            busy = (
                cluster.attempts
                or cluster.phases[Phase.HELD_BRIEFLY]
                or self._admission.can_admit(cluster)
                or (not cluster.jobs and self._admission.is_starved(cluster))
            )
            return not busy and all(map(self._obstacle, cluster.classes))
        if (job := cluster.jobs.get(target.proc)) is None:
            return True
        busy = job.attempt is not None or job.phase is Phase.HELD_BRIEFLY
        return not busy and (job.job_class is None or self._obstacle(job.job_class) is not None)

    def _obstacle(self, job_class: JobClass) -> str | None:
        return self._matchmaker.outlook.obstacle(job_class, self._queue.now)
