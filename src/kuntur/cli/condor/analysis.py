"""`condor_q -analyze`, which gives the answer of `kuntur why`."""

import sys
from collections.abc import Sequence

from kuntur.cli import why_layout
from kuntur.client.pool import Pool


def print_analysis(pool: Pool, jobs: Sequence[str], *, in_brief: bool) -> None:
    answers = pool.why(jobs)
    if why_layout.is_one_job(answers) and not in_brief:
        print()
        why_layout.show_job(sys.stdout, answers[0])
    else:
        why_layout.show_groups(sys.stdout, answers)
