"""Which queued jobs are nodes of which DAG."""

from kuntur.scheduler.jobs import Job

DAG_ID = "DAGManJobId"

Key = tuple[str, int]  # a user, and a runner's cluster: nobody can join another's DAG


class WorkflowIndex:
    def __init__(self) -> None:
        self.arrivals: list[Job] = []  # nodes that were just queued, or edited into a DAG
        self._nodes: dict[Key, dict[Job, None]] = {}
        self._keys: dict[Job, Key] = {}

    def nodes(self, key: Key) -> list[Job]:
        return list(self._nodes.get(key, ()))

    def key_of(self, job: Job) -> Key | None:
        return self._keys.get(job)

    def note(self, job: Job, now: float) -> None:
        """To be called whenever a job that has `DAG_ID` changes."""
        key = None if job.departure is not None else (job.cluster.user, job.integer(DAG_ID, 0, now))
        if key == (earlier := self._keys.get(job)):
            return
        if earlier is not None:
            del self._keys[job], self._nodes[earlier][job]
            if not self._nodes[earlier]:
                del self._nodes[earlier]
        if key is not None:
            self._keys[job] = key
            self._nodes.setdefault(key, {})[job] = None
            self.arrivals.append(job)
