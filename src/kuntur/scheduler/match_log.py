"""What became of each offer, for the server to write down."""

from collections import deque
from typing import Literal, NamedTuple

from kuntur.model.ids import AttemptId
from kuntur.model.slots import Resources, amounts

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
            detail = " ".join(f"{name}={amount}" for name, amount in amounts(detail).items())
        job, number = self.attempt.job, self.attempt.number
        return f"{self.outcome} job {job} attempt {number} of {self.user} on {self.slot}: {detail}"


def new_match_log() -> deque[Entry]:
    return deque(maxlen=_MOST_UNWRITTEN)
