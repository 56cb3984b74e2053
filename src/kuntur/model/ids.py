"""How jobs and their attempts are named."""

from typing import NamedTuple

from kuntur.errors import KunturError


class JobId(NamedTuple):
    """A job's cluster and its number within it, written `12.3`."""

    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class AttemptId(NamedTuple):
    """One try at running a job. A job's attempts count from 1, and no number is used twice.

    Each node of a parallel job has its own, written `12.0.1.3` for node 3.
    """

    cluster: int
    proc: int
    number: int
    node: int | None = None

    @property
    def job(self) -> JobId:
        return JobId(self.cluster, self.proc)

    def __str__(self) -> str:
        whole = f"{self.cluster}.{self.proc}.{self.number}"
        return whole if self.node is None else f"{whole}.{self.node}"


class Target(NamedTuple):
    """A job, or with no `proc` a whole cluster, as a user names it."""

    cluster: int
    proc: int | None

    def __str__(self) -> str:
        return str(self.cluster) if self.proc is None else f"{self.cluster}.{self.proc}"


def parse_target(text: str) -> Target:
    """Read `12`, `12.` or `12.3`."""
    cluster, _, proc = text.partition(".")
    if not all(
        part.isascii() and part.isdigit() and len(part) < 19 for part in (cluster, proc or "0")
    ):
        raise KunturError(
            f"{text!r} is not a job id",
            remedy="Give a cluster, such as 12, or one of its jobs, such as 12.3.",
        )
    return Target(int(cluster), int(proc) if proc else None)
