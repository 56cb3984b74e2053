"""What became of each offer, for the server to write down."""

from collections import deque
from functools import lru_cache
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
            detail = _listed(tuple(detail.items()))
        cluster, proc, number, _ = self.attempt
        attempt = f"job {cluster}.{proc} attempt {number}"
        return f"{self.outcome} {attempt} of {self.user} on {self.slot}: {detail}"


@lru_cache(maxsize=64)
def _listed(room: tuple[tuple[str, int], ...]) -> str:
    return " ".join(f"{name}={amount}" for name, amount in amounts(dict(room)).items())


def new_match_log() -> deque[Entry]:
    return deque(maxlen=_MOST_UNWRITTEN)
