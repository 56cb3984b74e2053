"""The rows of the results, and what Kuntur must reach in each."""

from typing import NamedTuple


class Target(NamedTuple):
    """Kuntur must be `factor` times as good as the peer."""

    peer: str
    factor: float

    def __str__(self) -> str:
        if self.factor == 1:
            return f"no worse than {self.peer}"
        if self.factor < 1:
            return f"{self.factor:.0%} as good as {self.peer}"
        return f"{self.factor:g} times as good as {self.peer}"


class Row(NamedTuple):
    """`what` may hold `{size}`. More is better in a unit that ends in `/s`, and less in others."""

    what: str
    unit: str
    targets: tuple[Target, ...] = ()
    ceiling: float | None = None  # a target that needs no peer


Samples = dict[Row, list[float]]


def _tuned(factor: float, *others: Target) -> tuple[Target, ...]:
    return (Target("htcondor-tuned", factor), *others)


_CURL = (Target("curl", 0.7),)
_CONSTANT_MB = 64

EMPTY_JOBS = Row("{size} `/bin/true` jobs", "jobs/s", _tuned(20, Target("hyperqueue", 1)))
TRANSFER_JOBS = Row("{size} jobs with a small input and output", "jobs/s", _tuned(10))
ONE_JOB = Row("One job, `condor_submit` then `condor_wait`", "ms", _tuned(5))
ONE_JOB_BY_API = Row("One job, through the Python API", "ms", _tuned(50))
CHAIN = Row("A chain of {size} DAG nodes", "s", _tuned(20))
SUBMIT = Row("Submit {size} jobs", "s", _tuned(5))
LISTING = Row("`condor_q -af` of three attributes of {size} jobs", "s", _tuned(1))
EMPTY_LISTING = Row("`condor_q` on an empty queue", "ms", _tuned(1 / 4))
QUEUED_MEMORY = Row("Memory for each of {size} queued jobs", "kB", _tuned(2))
RUNNING_MEMORY = Row("Memory for each of {size} running jobs", "kB", _tuned(30))
MATCH = Row("One match of a job and a machine, uncached", "µs", (Target("classad2", 1),))
FIT = Row("That match, with the job's requests checked and rounded", "µs")
LOCAL_INPUT = Row("A {size} MB input, over a Unix socket", "MB/s", _CURL)
LOCAL_INPUT_MEMORY = Row("Peak memory added, over a Unix socket", "MB", ceiling=_CONSTANT_MB)
TLS_INPUT = Row("A {size} MB input, with TLS over loopback", "MB/s", _CURL)
TLS_INPUT_MEMORY = Row("Peak memory added, with TLS", "MB", ceiling=_CONSTANT_MB)
IDLE = Row("An idle pool", "% of a core", ceiling=0.5)
ON_POSTGRESQL = Row(
    "{size} `/bin/true` jobs, on PostgreSQL", "jobs/s", (Target("kuntur-sqlite", 0.5),)
)
THROUGH_PILOTS = Row("{size} short jobs, through a Slurm pilot", "s")
AFTER_KILL = Row("Takeover, after `kill -9` of the active server", "s", ceiling=10)
AFTER_STOP = Row("Takeover, after its SIGSTOP", "s", ceiling=10)
