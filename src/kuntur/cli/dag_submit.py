"""Submit a DAG, for `kuntur run` and `kuntur submit`."""

import contextlib
import os
from collections.abc import Callable

from msgspec.structs import replace

from kuntur.client.pool import Pool, Submission
from kuntur.client.workflows import submit_dag
from kuntur.formats.dag.options import DagOptions
from kuntur.formats.dag.rescue import rescue_name

_SUCCESS = b"EXITING WITH STATUS 0"
_LAST_BYTES = 200


def submit(
    pool: Pool,
    file: str,
    *,
    force: bool,
    max_jobs: int | None,
    max_idle: int | None,
    before_sending: Callable[[], None],
) -> tuple[Submission, str]:
    """Also gives what to tell the user. After a failure it resumes; after a success, not."""
    force = force or _last_run_succeeded(DagOptions((file,)))
    options = DagOptions((file,), max_jobs, max_idle, force=force, update_submit=True)
    prepared, submission = submit_dag(pool, options, before_sending=before_sending)
    (cluster,) = submission.clusters
    news = f"Submitted the DAG {file} as job {cluster}."
    if number := prepared.rescue_number:
        news += (
            f"\nIt resumes from {rescue_name(options, number)}, so nodes that are done "
            "do not run again. --force would run them all."
        )
    return replace(submission, warnings=prepared.warnings + submission.warnings), news


def _last_run_succeeded(options: DagOptions) -> bool:
    """The rescue files of the runs before such a one are out of date."""
    if os.path.exists(options.lock_path):
        return False
    with contextlib.suppress(OSError), open(options.debug_log, "rb") as log:
        log.seek(max(log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        return log.read().rstrip().endswith(_SUCCESS)
    return False
