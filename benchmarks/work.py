"""The work that is measured, and who takes part in each. To add some, list it in `WORK`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import holding_jobs
import large_input
import matching
import running_jobs
import site_work
from rows import Samples
from site_systems import OnPilots, OnPostgreSQL, OnSqlite, Slurm, TunedSlurm, WithStandby
from systems import (
    ClassAd2,
    Curl,
    HTCondor,
    HyperQueue,
    Kuntur,
    SharedKuntur,
    System,
    TunedHTCondor,
    Xargs,
)

Turn = Callable[[Any, Path, int], Samples]
"""Given a system that has just been started, an empty folder and a size, it does the work, checks
the result, and returns what it measured."""


class Entrant(NamedTuple):
    system: type[System]
    turn: Turn
    is_slow: bool = False  # it takes one turn, however many the others take
    size: int | None = None  # in place of the work's
    note: str = ""  # stands beside its figure


class Work(NamedTuple):
    size: int
    entrants: list[Entrant]
    method: str
    has_a_slot_for_each: bool = False


def _beside_tuned(turn: Turn, *, is_slow: bool = False) -> list[Entrant]:
    return [Entrant(Kuntur, turn), Entrant(TunedHTCondor, turn, is_slow)]


_LARGE_INPUT = (
    "from the submit to the job's first act; `curl` fetches the file from a bare server onto the "
    "same disk. The memory is the growth of the peak resident sizes of all Kuntur's processes."
)
_PSS = "The memory is the growth of the PSS of all the pool's processes but the jobs' own."

WORK = {
    "empty-jobs": Work(
        2000,
        [
            *_beside_tuned(running_jobs.empty_jobs),
            Entrant(HTCondor, running_jobs.empty_jobs, is_slow=True),
            Entrant(
                HyperQueue,
                running_jobs.empty_jobs_by_hyperqueue,
                note="the in-process cluster of its Python package, with no journal",
            ),
            Entrant(Xargs, running_jobs.empty_jobs_by_xargs, note="keeps no record"),
        ],
        "on 8 slots, from before `condor_submit` until `condor_wait` has seen the last event.",
    ),
    "transfer-jobs": Work(
        1000,
        _beside_tuned(running_jobs.transfer_jobs, is_slow=True),
        "timed the same way; each job copies an input of 1 KiB to its output.",
    ),
    "one-job": Work(
        10,
        [
            *_beside_tuned(running_jobs.one_job, is_slow=True),
            Entrant(HTCondor, running_jobs.one_job, is_slow=True, size=1),
        ],
        "each job is submitted as soon as the last has ended. HTCondor's figure in the API's row "
        "is that of its commands.",
    ),
    "chain": Work(
        50,
        _beside_tuned(running_jobs.chain, is_slow=True),
        "from `condor_submit_dag` until the runner's job has ended. Tuned HTCondor also has "
        "`DAGMAN_USER_LOG_SCAN_INTERVAL` at 1.",
    ),
    "deep-queue": Work(
        100_000,
        _beside_tuned(holding_jobs.deep_queue, is_slow=True),
        f"one cluster of idle jobs with an event log, each with its own arguments. {_PSS}",
    ),
    "empty-queue": Work(
        20, _beside_tuned(holding_jobs.empty_queue), "the command, start to end, many times over."
    ),
    "busy-queue": Work(
        200,
        _beside_tuned(holding_jobs.busy_queue, is_slow=True),
        f"jobs that sleep, with a slot for each. {_PSS}",
        has_a_slot_for_each=True,
    ),
    "match": Work(
        2000,
        [Entrant(Kuntur, matching.by_kuntur), Entrant(ClassAd2, matching.by_classad2)],
        "both ads' `Requirements`, as `symmetricMatch` evaluates them, on the same two parsed ads "
        "from a real pool.",
    ),
    "large-input": Work(
        1000,
        [Entrant(Kuntur, large_input.by_kuntur), Entrant(Curl, large_input.by_curl_on_a_socket)],
        f"in a personal pool, {_LARGE_INPUT}",
    ),
    "large-input-tls": Work(
        1000,
        [Entrant(SharedKuntur, large_input.by_kuntur), Entrant(Curl, large_input.by_curl_with_tls)],
        "the same in a shared pool, whose worker also keeps the file in its cache.",
    ),
    "idle": Work(
        15,
        [Entrant(Kuntur, holding_jobs.idle, is_slow=True)],
        "the CPU time of all the pool's processes, after it has run jobs.",
    ),
    "postgresql": Work(
        2000,
        [Entrant(OnPostgreSQL, site_work.empty_jobs), Entrant(OnSqlite, site_work.empty_jobs)],
        "the empty jobs again. PostgreSQL has its default settings, and shares the cores.",
    ),
    "takeover": Work(
        1000,
        [Entrant(WithStandby, site_work.takeover)],
        "from the signal until a submit on the standby's machine has been acknowledged.",
    ),
    "pilots": Work(
        500,
        [
            Entrant(OnPilots, site_work.short_jobs_by_pilots),
            Entrant(TunedSlurm, site_work.short_jobs_by_slurm, is_slow=True),
            Entrant(Slurm, site_work.short_jobs_by_slurm, is_slow=True),
        ],
        "from the submit, with no pilot yet, until the last has ended. Slurm gets a job array.",
    ),
}

PEERS = {
    entrant.system.name: entrant.system
    for work in WORK.values()
    for entrant in work.entrants
    if entrant.system.name != Kuntur.name
}
