"""What became of each offer, for the server to write down."""

from collections import deque
from functools import lru_cache
from typing import Literal, NamedTuple

from kuntur.model.ids import AttemptId
from kuntur.model.slots import Resources, amounts
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.queue import Queue

Outcome = Literal["offered", "accepted", "refused", "outbid", "withdrawn"]

_MOST_UNWRITTEN = 100_000


class Entry(NamedTuple):
    when: float
    outcome: Outcome
    attempt: AttemptId
    user: str
    slot: str
    detail: Resources | str

    def text(self) -> str:
        detail = self.detail
        if not isinstance(detail, str):
            detail = _listed(tuple(detail.items()))
        cluster, proc, number, _ = self.attempt
        attempt = f"job {cluster}.{proc} attempt {number}"
        return f"{self.outcome} {attempt} of {self.user} on {self.slot}: {detail}"


@lru_cache(maxsize=64)
def _listed(room: tuple[tuple[str, int], ...]) -> str:
    return " ".join(f"{name}={amount}" for name, amount in amounts(dict(room)).items())


class Unwritten(deque[Entry]):
    """The server takes them out as it writes them."""

    def __init__(self, queue: Queue) -> None:
        super().__init__(maxlen=_MOST_UNWRITTEN)
        self._queue = queue

    def note(self, outcome: Outcome, job: Job, slot: str, detail: Resources | str) -> None:
        user = job.cluster.user
        self.append(Entry(self._queue.now, outcome, job.attempt_id(), user, slot, detail))
