"""How jobs and their attempts are named."""

from typing import NamedTuple


class JobId(NamedTuple):
    """A job's cluster and its number within it, written `12.3`."""

    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class AttemptId(NamedTuple):
    """One try at running a job. A job's attempts count from 1, and no number is used twice."""

    cluster: int
    proc: int
    number: int

    @property
    def job(self) -> JobId:
        return JobId(self.cluster, self.proc)

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}.{self.number}"
