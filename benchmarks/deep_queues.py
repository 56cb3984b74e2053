"""Submit descriptions for a deep queue of varied clusters."""

import random
from dataclasses import dataclass

_SWEEP_SHARE = 0.3
_JOBS_PER_CLUSTER = 1000  # on average, of the others
_PROGRAMS = ("/bin/true", "/usr/bin/true")  # a new cluster begins where `executable` changes
_NOWHERE = 'Machine == "elsewhere"'
_IN_A_MONTH = "time() - QDate > 30 * 86400"


@dataclass(frozen=True)
class Mix:
    """Its first cluster is the sweep, which goes before all other jobs that can run."""

    text: str
    sweep: int
    held: int


def sweep(jobs: int) -> str:
    return _cluster(0, jobs, priority=10)


def varied(jobs: int) -> Mix:
    """A quarter of the other clusters are held, and a quarter fit no machine."""
    chance, first = random.Random(0), int(jobs * _SWEEP_SHARE)
    parts, held, left = [sweep(first)], 0, jobs - first
    while left:
        size = min(left, 1 + int(chance.lognormvariate(0, 1.5) * _JOBS_PER_CLUSTER / 3))
        kind = len(parts) % 4
        part = _cluster(
            len(parts),
            size,
            priority=chance.randrange(-10, 20 if kind < 2 else 10),
            memory=chance.choice((100, 250, 500, 1000)),
            requirements=_NOWHERE if kind == 0 else f"TotalMemory > {chance.randrange(100)}",
            hold=kind == 1,
            periodic_remove=chance.choice((_IN_A_MONTH, "", "")),
        )
        parts.append(part)
        held += size * (kind == 1)
        left -= size
    return Mix("".join(parts), first, held)


def _cluster(
    number: int,
    jobs: int,
    *,
    priority: int,
    memory: int = 100,
    requirements: str = "",
    hold: bool = False,
    periodic_remove: str = "",
) -> str:
    return f"""
        executable = {_PROGRAMS[number % 2]}
        arguments = --seed $(Process)
        output = {"/dev/null" if number == 0 else "out.$(Cluster).$(Process)"}
        log = jobs.{number % 10}.log
        priority = {priority}
        request_memory = {memory}
        requirements = {requirements}
        hold = {hold}
        periodic_remove = {periodic_remove}
        queue {jobs}
    """
